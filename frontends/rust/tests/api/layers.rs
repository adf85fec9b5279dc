//! The workspace's dependencies point one way.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

#[test]
fn plugins_and_the_runtime_know_nothing_of_each_other() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output();
    let metadata: Value = serde_json::from_slice(&metadata.unwrap().stdout).unwrap();
    let list = |value: &Value, key: &str| value[key].as_array().unwrap().clone();
    let name = |value: &Value| value["name"].as_str().unwrap().to_owned();
    let packages = list(&metadata, "packages");
    let is_plugin = |package: &&Value| {
        let is_shared = |target: &Value| list(target, "kind").contains(&"cdylib".into());
        // libtensorflow is a shared library too, but a frontend.
        list(package, "targets").iter().any(is_shared) && name(package) != "tenon-c"
    };
    let plugins: Vec<String> = packages.iter().filter(is_plugin).map(name).collect();
    let ours = |dependency: &&Value| dependency["path"].is_string() && dependency["kind"] != "dev";
    let direct = |package| list(package, "dependencies").iter().filter(ours).map(name).collect();
    let direct: BTreeMap<String, Vec<String>> =
        packages.iter().map(|package| (name(package), direct(package))).collect();
    let needs = |package: &str| {
        let (mut all, mut pending) = (Vec::new(), direct[package].clone());
        while let Some(next) = pending.pop() {
            pending.extend(direct[&next].iter().cloned());
            all.push(next);
        }
        all.sort();
        all.dedup();
        all
    };

    assert!(needs("tenon-abi").is_empty());
    assert_eq!(needs("tenon-formats"), ["tenon-abi"]);
    assert_eq!(needs("tenon-runtime"), ["tenon-abi", "tenon-formats"]);
    assert!(plugins.iter().any(|plugin| plugin == "tenon-cpu"));
    for plugin in &plugins {
        let forbidden = |needed: &String| needed == "tenon-runtime" || plugins.contains(needed);
        assert_eq!(needs(plugin).into_iter().find(forbidden), None, "{plugin}");
    }
    for apart in ["tenon-gpu", "tenon-s3"] {
        for frontend in ["tenon-cli", "tenon-c"] {
            assert!(
                !needs(frontend).iter().any(|needed| needed == apart),
                "{frontend} links {apart}"
            );
        }
    }
}
