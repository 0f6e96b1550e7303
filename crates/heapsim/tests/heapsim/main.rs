//! Tests of the whole product, through the library's public API and the program.

mod campaigns;
mod checks;
mod command_line;
mod designs;
mod exploring;
mod input;
mod layouts;
mod live;
mod mechanisms;
mod permutations;
mod recovery;
mod reference;
mod seeds;
mod support;
