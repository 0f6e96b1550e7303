//! The web pages. The tests that step through them need Chromium, on the path or named by `HEAPSIM_CHROMIUM`:
//!
//! ```text
//! cargo test -- --ignored chromium
//! ```

use serde_json::{Value, json};

use crate::support::{Folder, finish, in_repository};

const HOT: &str = include_str!("../../../../docs/examples/hot.sql");
const RACE: &str = include_str!("../../../../docs/examples/race.spec");

const HOSTILE: &str = r#"CREATE TABLE "<i id=x>t" (id int, v text);
CREATE INDEX "<i id=x>" ON "<i id=x>t" (v);
INSERT INTO "<i id=x>t" VALUES (1, '<i id=x>');
SELECT '</script><i id=x><!--' AS "<i id=x>&amp;" FROM "<i id=x>t";
"#;

#[test]
fn each_command_writes_one_page_that_needs_no_other() {
    let folder = Folder::new().with("x.sql", HOSTILE).with("race.spec", RACE);
    for (args, status, has) in [
        ("run x.sql", 0, "id=\"data\""),
        ("replay x.sql", 0, "id=\"data\""),
        ("explore race.spec --fault btree-ios-drops-pin", 1, "violation of answer"),
        ("fuzz --fault vacuum-skips-an-index --runs 1000", 1, "violation of index-sound"),
        ("fuzz --runs 6", 0, "every invariant held"),
        ("compare x.sql --model pg18 --model phot", 0, "<svg"),
    ] {
        folder.heapsim(&format!("{args} --html out.html")).exits(status);
        let page = std::fs::read_to_string(folder.path("out.html")).unwrap();
        assert!(page.contains(has) && page.contains("default-src 'none'"), "{args}");
        assert!(["<i id", " src=", " href=", "url("].iter().all(|it| !page.contains(it)), "{args}");
    }
}

/// What the test's script can use. An error in the page's own script is kept for it.
const TOOLS: &str = "const errors = []; onerror = (message) => errors.push(message);
const press = (...keys) => keys.forEach((key) => document.dispatchEvent(new KeyboardEvent('keydown', { key })));
const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
const step = () => document.getElementById('step').firstChild.textContent;";

/// Opens the page that a command writes, and gives the values of some JavaScript expressions, in turn.
fn in_chromium(folder: &Folder, args: &str, expressions: &[&str]) -> Vec<Value> {
    assert!(folder.heapsim(&format!("{args} --html out.html")).status < 2);
    let page = std::fs::read_to_string(folder.path("out.html")).unwrap();
    let values: String = expressions.iter().map(|it| format!("({it}), ")).collect();
    let page = page.replacen("<title>", &format!("<script>{TOOLS}</script><title>"), 1)
        + &format!(
            "<script>document.body.textContent = 'VALUES' + JSON.stringify([{values}errors]);</script>"
        );
    std::fs::write(folder.path("out.html"), page).unwrap();
    let script = "[ $(id -u) = 0 ] && set -- --no-sandbox
        ${HEAPSIM_CHROMIUM:-chromium} \"$@\" --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
          --disable-background-networking --disable-component-update --user-data-dir=profile \
          --window-size=1280,800 --dump-dom \"file://$PWD/out.html\"";
    let dom = finish(&mut folder.shell(script)).exits(0).out;
    let text =
        dom.split_once("<body>VALUES").and_then(|it| it.1.split_once("</body>")).expect("the script ran").0;
    let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let mut values: Vec<Value> = serde_json::from_str(&text).unwrap();
    assert_eq!(values.pop(), Some(json!([])));
    values
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_steps_through_a_chain() {
    let values = in_chromium(
        &Folder::new().with("hot.sql", HOT),
        "run hot.sql",
        &[
            "step()",
            "texts('.arrow').length",
            "texts('.entry').length",
            "press('Home', 'n', 'n', 'ArrowRight'), texts('#sql')",
            "texts('#changes li')",
            "press('n', 'n'), [texts('#sql'), texts('.arrow.redirect').length, texts('.map')]",
        ],
    );
    assert_eq!(values[..3], [json!("Step 10 of 10"), json!(3), json!(6)]);
    assert_eq!(values[3], json!(["UPDATE t SET v = 1 WHERE id = 1;"]));
    assert!(values[4].to_string().contains("t (0,3): new tuple (1,10,1)"), "{}", values[4]);
    assert_eq!(values[5], json!([["VACUUM t;"], 1, ["map: visible"]]));
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_a_violation_with_its_lanes_and_pins() {
    let case = std::fs::read(in_repository("seeds/faults/gist-ios-no-interlock.spec")).unwrap();
    let values = in_chromium(
        &Folder::new().with("case.spec", case),
        "replay case.spec",
        &[
            "texts('#verdict')[0]",
            "texts('.lane').length > 1 && texts('.box.guilty').length",
            "texts('#changes .guilty')[0]",
            "press('ArrowLeft'), texts('main .guilty').length",
        ],
    );
    assert!(values[0].as_str().unwrap().contains("violation of answer"));
    assert!(values[2].as_str().unwrap().starts_with("the row involved: "));
    assert_eq!((&values[1], &values[3]), (&json!(1), &json!(0)));

    let cursor = format!("{HOT} BEGIN; DECLARE c CURSOR FOR SELECT * FROM t; FETCH c;");
    let pins = ["texts('.pin').length", "press('ArrowLeft'), texts('.pin').length"];
    assert_eq!(in_chromium(&Folder::new().with("x.sql", cursor), "run x.sql", &pins), [1, 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_keeps_text_from_sql_as_text() {
    let folder = Folder::new().with("x.sql", HOSTILE);
    for args in ["run x.sql", "compare x.sql --model pg18 --model phot"] {
        let values = in_chromium(
            &folder,
            args,
            &["texts('#x').length", "document.body.innerText.includes('<i id=x>')"],
        );
        assert_eq!(values, [json!(0), json!(true)]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_draws_little_of_a_long_run_on_large_pages() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 2000) g;";
    let updates: String =
        (0..5000).map(|at| format!("UPDATE t SET v = {at} WHERE id = {};\n", at * 7 % 2000 + 1)).collect();
    let values = in_chromium(
        &Folder::new().with("x.sql", format!("{setup}{updates}")),
        "run x.sql --block-size 32k",
        &[
            "press('Home', 'PageDown', 'PageDown'), step()",
            "press('End'), step()",
            "document.querySelectorAll('*').length < 4000 && texts('.gap').length > 0",
            "press('a'), texts('tr').length > 2000",
        ],
    );
    assert_eq!(values, [json!("Step 201 of 5002"), json!("Step 5002 of 5002"), json!(true), json!(true)]);
}
