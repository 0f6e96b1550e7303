//! isolationtester's grammar.

use heapsim_scenario::{Blocker, StepId};
use heapsim_sql::{looks_like_spec, read_spec};

#[test]
fn blocks_lose_spaces_but_not_line_ends() {
    let spec =
        read_spec("session s\nstep a { \tBEGIN;\u{A0}END  }\nstep b {\n  BEGIN;\n\n  END;\n  }\nstep c {}")
            .unwrap();
    let origins = spec.sessions[0].steps.iter().map(|step| step.query.origin.as_deref().unwrap());
    let origins: Vec<_> = origins.map(|it| (it.text.as_str(), &it.lines[..])).collect();
    assert_eq!(origins, [("BEGIN; END", &[2, 2][..]), ("\n  BEGIN;\n\n  END;\n", &[4, 6]), ("", &[])]);
}

#[test]
fn names_and_markers() {
    let text = r#"session "one" step "step" {} session Two step "a""b" {} # comment
        permutation "step"(*, "a""b" notices 2) "a""b"("step")"#;
    let spec = read_spec(text).unwrap();
    let [first, second] = [0, 1].map(|session| StepId { session, step: 0 });
    assert_eq!((spec.sessions[1].name.as_str(), spec.step(second).name.as_str()), ("Two", "a\"b"));
    assert_eq!(spec.permutations[0][0].blockers, [Blocker::Once, Blocker::Notices(second, 2)]);
    assert_eq!(spec.permutations[0][1].blockers, [Blocker::Step(first)]);
}

#[test]
fn faults_are_placed_and_named() {
    for (rest, expected) in [
        ("step a {}", "2:6: duplicate step name: a"),
        ("permutation b", "2:13: undefined step \"b\" specified in permutation"),
        ("permutation a(a)", "2:15: permutation step \"a\" cannot block on its own session"),
        (
            "session t step b {} permutation a(b)",
            "2:35: undefined blocking step \"b\" referenced in permutation step \"a\"",
        ),
        ("permutation", "2:12: syntax error: expected a step's name, found the end of the file"),
        ("session t setup {}", "2:19: syntax error: expected \"step\""),
        ("step b { BEGIN", "2:8: unterminated sql block"),
        ("step \"b {}", "2:6: unterminated quoted identifier"),
        ("step b { SELECT '{1}'; }", "2:20: a \"}\" ends a block even within a string"),
        ("step b {\n SELECT 1 INTO t }", "3:11: not supported: SELECT INTO"),
        ("step b { COPY t FROM stdin }", "2:10: not supported: COPY in a spec"),
        ("> step b {}", "2:1: this line is quoted as in a mail"),
    ] {
        let error = read_spec(&format!("session s step a {{}}\n{rest}")).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn specs_are_told_from_scripts() {
    assert!(looks_like_spec("\u{FEFF}# about\r\n\r\nsetup{ }"));
    assert!(!looks_like_spec("-- session one\nSET SESSION jit = off;"));
    assert!(!looks_like_spec(""));
}
