//! Drawing a race: one table of up to a thousand pages, a few rows that everyone writes, and readers, VACUUM and index builds.
//!
//! Every step that commits keeps the set of ids, the sum of `v` and the length of each `pad`, which is all that the queries ask.
//! A race's finding cannot be put down to a known bug, since the model cannot repeat it. So a race has nothing that one needs:
//! no explicit row lock, savepoint, backward or equality scan, GiST or BRIN.

use heapsim_page::BlockSize;
use heapsim_search::Choices;

use super::Race;

/// How many rows are updated all the time.
const HOT_ROWS: u32 = 8;
const MAX_ROWS: u32 = 20_000;
/// About how many bytes one step may delete and insert.
const CHURN_BYTES: u32 = 30_000;

struct Table {
    rows: u32,
    width: u32,
    first_hot: u32,
}

fn between(first: u32, last: u32) -> String {
    format!("id BETWEEN {first} AND {last}")
}

fn keys(choices: &mut dyn Choices) -> &'static str {
    choices.pick(&["(a)", "(id)", "(id) INCLUDE (a)", "(a, id)", "((id + 1))", "(id) WHERE a < 25"])
}

impl Table {
    fn draw(block_size: BlockSize, choices: &mut dyn Choices) -> Self {
        let page = block_size.bytes() as u32;
        let width = page / choices.pick(&[1000, 80, 20, 8, 2]);
        let rows =
            (choices.pick(&[1, 10, 100, 500, 1000]) * page / (width + 40)).clamp(2 * HOT_ROWS, MAX_ROWS);
        Self { rows, width, first_hot: if choices.one_in(4) { 1 } else { rows - HOT_ROWS + 1 } }
    }

    fn insert(&self, first: u32, last: u32) -> String {
        format!(
            "INSERT INTO t SELECT g, 0, g % 50, repeat('x', {}) FROM generate_series({first}, {last}) AS g",
            self.width
        )
    }

    fn setup(&self, choices: &mut dyn Choices) -> Vec<String> {
        let fillfactor = choices.pick(&[100, 90, 50]);
        let mut steps = vec![
            format!(
                "CREATE TABLE t (id int PRIMARY KEY, v int, a int, pad text) WITH (fillfactor = {fillfactor})"
            ),
            "ALTER TABLE t ALTER pad SET STORAGE EXTERNAL".into(),
            self.insert(1, self.rows),
        ];
        steps.extend(choices.one_in(2).then(|| format!("CREATE INDEX t_1 ON t {}", keys(choices))));
        steps.extend(choices.one_in(2).then(|| "VACUUM t".into()));
        steps
    }

    /// The first and last of some hot rows.
    fn hot(&self, choices: &mut dyn Choices) -> (u32, u32) {
        let count = choices.scaled(HOT_ROWS);
        let first = self.first_hot + choices.between(0, HOT_ROWS - count);
        (first, first + count - 1)
    }

    /// The same of some others, at the start, at the end or in between.
    fn cold(&self, choices: &mut dyn Choices) -> (u32, u32) {
        let (lowest, cold) = (if self.first_hot == 1 { HOT_ROWS + 1 } else { 1 }, self.rows - HOT_ROWS);
        let count = choices.scaled(cold.min(CHURN_BYTES / (self.width + 40)));
        let anywhere = choices.between(0, cold - count);
        let first = lowest + choices.pick(&[0, anywhere, cold - count]);
        (first, first + count - 1)
    }

    fn write(&self, choices: &mut dyn Choices) -> String {
        let (first, last) = self.hot(choices);
        let begin = choices.pick(&["BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"]);
        let update = |set: &str, (first, last)| format!("UPDATE t SET {set} WHERE {}", between(first, last));
        match choices.below(9) {
            0 | 1 => update("v = v", (first, last)),
            2 | 3 => format!(
                "{begin}; {}; {}; COMMIT",
                update("v = v + 1", (first, first)),
                update("v = v - 1", (last, last))
            ),
            4 => format!("{begin}; {}; ROLLBACK", update("v = v + 1", (first, last))),
            5 => update(choices.pick(&["a = (a + 1) % 50", "pad = pad || ''"]), (first, last)),
            6 => update(choices.pick(&["a = (a + 1) % 50", "v = v"]), self.cold(choices)),
            7 => format!("INSERT INTO t VALUES ({first}, 0, 0, '') ON CONFLICT (id) DO UPDATE SET v = t.v"),
            _ => {
                let (first, last) = self.cold(choices);
                format!(
                    "{begin}; DELETE FROM t WHERE {}; {}; COMMIT",
                    between(first, last),
                    self.insert(first, last)
                )
            }
        }
    }

    fn read(&self, choices: &mut dyn Choices) -> String {
        let scan = choices.pick(&["seqscan", "indexscan", "bitmapscan"]);
        let set = |name| format!("SET enable_{name} = {}; ", if name == scan { "on" } else { "off" });
        let (first, last) = self.cold(choices);
        let (hot, cold) = (between(self.first_hot, self.first_hot + HOT_ROWS - 1), between(first, last));
        let (what, which) = choices.pick(&[
            ("count(*), sum(v), sum(length(pad))", &*hot),
            ("count(*), sum(v)", "id > 0"),
            ("count(*), sum(id)", &*hot),
            ("count(*), sum(id)", &*cold),
            ("count(*)", "a >= 0"),
        ]);
        let settings = ["seqscan", "indexscan", "bitmapscan"].map(set).concat();
        format!("{settings}SELECT {what} FROM t WHERE {which}")
    }
}

fn build(choices: &mut dyn Choices) -> Vec<String> {
    let how = choices.pick(&["INDEX CONCURRENTLY", "INDEX CONCURRENTLY", "INDEX"]);
    vec!["DROP INDEX IF EXISTS t_2".into(), format!("CREATE {how} t_2 ON t {}", keys(choices))]
}

fn vacuum(choices: &mut dyn Choices) -> String {
    format!("VACUUM {}t", choices.pick(&["", "(INDEX_CLEANUP on) ", "(FREEZE, INDEX_CLEANUP on) "]))
}

/// From one to three steps.
fn some(choices: &mut dyn Choices, step: impl Fn(&mut dyn Choices) -> String) -> Vec<String> {
    (0..choices.between(1, 3)).map(|_| step(choices)).collect()
}

impl Race {
    pub(in crate::patch) fn draw(block_size: BlockSize, choices: &mut dyn Choices) -> Self {
        let table = Table::draw(block_size, choices);
        let mut text: String = table.setup(choices).iter().map(|it| format!("setup {{ {it}; }}\n")).collect();
        text += "teardown { DROP TABLE t; }\n";
        let mut sessions =
            vec![("a", some(choices, |it| table.write(it))), ("b", some(choices, |it| table.write(it)))];
        sessions.extend((!choices.one_in(3)).then(|| ("reader", some(choices, |it| table.read(it)))));
        // VACUUM and a build lock each other out.
        sessions.push(if choices.one_in(2) {
            ("builder", build(choices))
        } else {
            ("vacuum", some(choices, vacuum))
        });
        for (session, steps) in sessions {
            text += &format!("session {session}\n");
            text.extend(
                steps.iter().zip(1..).map(|(sql, nth)| format!("step {session}_{nth} {{ {sql}; }}\n")),
            );
        }
        Self(heapsim_sql::read_spec(&text).unwrap_or_else(|error| panic!("{error:?} in a race:\n{text}")))
    }
}

#[cfg(test)]
mod tests {
    use heapsim_search::Seeded;

    use super::*;
    use crate::header::Header;

    #[test]
    fn a_race_is_kept_as_a_case_and_shrinks() {
        for seed in 0..200 {
            let race = Race::draw(BlockSize::Kb1, &mut Seeded::new(seed));
            let read = Race::of(&race.keep("race", Header::default())).unwrap();
            let steps = |it: &Race| it.0.step_ids().count();
            assert_eq!(steps(&read), steps(&race));
            assert!(race.smaller().count() >= 3 && race.smaller().all(|it| steps(&it) < steps(&race)));
        }
    }
}
