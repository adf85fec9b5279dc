//! The flags of each command. Scripts rely on them, so these lists may only grow.

use std::collections::BTreeSet;

use crate::command::Desk;

const EVERYWHERE: &str = "--plugin --without-plugin --set --threads -v --verbose -h --help";
const OF_A_MODEL: &str = "--signature --tags --input --output --device --cluster --no-fallback \
                          --optimizers --allow-read --allow-write --timeout --max-memory --json";

#[test]
fn every_command_keeps_its_flags() {
    let desk = Desk::new();
    let commands: [(&str, &[&str]); 18] = [
        ("run", &[OF_A_MODEL, "--explain"]),
        ("bench", &[OF_A_MODEL, "--explain --runs --top"]),
        ("inspect", &[OF_A_MODEL, "--dot --nodes --optimized"]),
        ("optimize", &[OF_A_MODEL, "-o --out"]),
        ("plugins", &["--json"]),
        ("plugin new", &["--abi-path --abi-git"]),
        ("plugin check", &["--root --model --only --seed --timeout --json"]),
        ("plugin install", &[]),
        ("plugin remove", &[]),
        ("fs ls", &["-l --long"]),
        ("fs cat", &[]),
        ("fs cp", &["-r --recursive"]),
        ("fs mv", &[]),
        ("fs rm", &["-r --recursive"]),
        ("fs mkdir", &["-p --parents"]),
        ("fs stat", &[]),
        (
            "worker",
            &[
                "--listen --tls-cert --tls-key --tls-ca --insecure --allow-read --allow-write",
                "--max-memory --max-message --max-contexts",
            ],
        ),
        ("completions", &[]),
    ];
    for (command, own) in commands {
        let help = desk.tenon(&format!("{command} -h")).succeeds().stdout;
        let listed = help.lines().flat_map(|line| {
            let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
            flags.map(|flag| flag.trim_end_matches(','))
        });
        let promised = own.iter().chain([&EVERYWHERE]).flat_map(|flags| flags.split(' '));
        assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(promised), "{command}");
    }
}
