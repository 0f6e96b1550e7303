//! Looking on at every step of a run.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::{Moment, Simulation};

/// Something that is shown a run as it goes. A run that is to be drawn is repeated with one, so that no other run
/// pays for it.
pub trait Spectator: Send {
    /// Called after each step, before the invariants are checked. A step that calls on the servers comes in parts.
    fn see(&mut self, sim: &Simulation, moment: &Moment);
}

#[derive(Clone)]
pub(crate) struct Seat(pub(crate) Arc<Mutex<dyn Spectator>>);

impl fmt::Debug for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seat")
    }
}
