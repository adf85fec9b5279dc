//! What libraries need of the system's loader, and which are refused.

use tenon_abi::{Node, Tensor};

use crate::{Library, builder};

const DEFINES_AN_OP: &str = r#"
    #include "tensorflow/c/ops.h"
    static void define(const char* name, const char* attr) {
      TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
      TF_OpDefinitionBuilderAddAttr(op, attr);
      TF_Status* status = TF_NewStatus();
      TF_RegisterOpDefinition(op, status);
      TF_DeleteStatus(status);
    }
"#;

fn defining(rest: &str) -> Library {
    Library::new("defining", &format!("{DEFINES_AN_OP}{rest}"))
}

#[test]
fn a_library_that_needs_cpp_symbols_is_refused_before_it_runs() {
    for entry in ["void TF_InitKernel(void) {}", ""] {
        let source = format!(
            r#"#include <stdio.h>
            void _ZN10tensorflow12OpDefBuilder5InputESs(void);
            __attribute__((constructor)) static void start(void) {{
              fclose(fopen(FOLDER "/ran", "w"));
              _ZN10tensorflow12OpDefBuilder5InputESs();
            }}
            {entry}"#
        );
        let library = Library::new("cpp", &source);
        library
            .assert_refused("needs TensorFlow's C++ symbols (1 of them, such as _ZN10tensorflow");
        assert!(!library.folder.path().join("ran").exists());
    }
}

#[test]
fn a_c_function_that_tenon_lacks_is_named() {
    let source = "void TF_AddNVariant(void); void TF_InitKernel(void) { TF_AddNVariant(); }";
    Library::new("needy", source).assert_refused("TF_AddNVariant, which Tenon does not provide");
}

#[test]
fn a_library_that_registers_nothing_is_refused() {
    Library::new("idle", "void TF_InitKernel(void) {}").assert_refused("it registers no device");
}

#[test]
fn a_library_linked_against_tensorflow_loads_without_it() {
    for soname in ["libtensorflow_framework.so.2", "_pywrap_tensorflow_internal.so"] {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, "tensorflow { global: TF_*; };").unwrap();
        let flags = format!("-Wl,-soname,{soname},--version-script={}", script.path().display());
        let functions = "void TF_NewStatus(void) {} void TF_RegisterOpDefinition(void) {}";
        let tensorflow = Library::with_flags("tensorflow", functions, &[&flags]);
        let source =
            format!(r#"{DEFINES_AN_OP} void TF_InitKernel() {{ define("A", "n: int"); }}"#);
        let library = Library::with_flags("linked", &source, &[tensorflow.path.to_str().unwrap()]);
        drop(tensorflow);
        assert_eq!(library.load().op("A").unwrap().plugin, "linked");
    }
}

#[test]
fn initialisers_may_register_and_run_once_for_all_runtimes() {
    let library = defining(
        r#"__attribute__((constructor)) static void start(void) { define("Early", "n: int"); }"#,
    );
    let once = defining(
        r#"static int calls;
        void TF_InitKernel(void) { define(calls++ ? "Again" : "Once", "n: int"); }"#,
    );
    for _ in 0..2 {
        assert!(library.load().op("Early").is_some());
        assert!(once.load().op("Once").is_some());
    }
}

#[test]
fn definitions_are_read_as_tensorflow_writes_them() {
    let library = defining(
        r#"void TF_InitKernel(void) {
          define("Addons>Any", "a: shape = { unknown_rank: true }");
          define("Shaped", "a: shape = { dim { size: 2 } dim { size: -1 } }");
          define("Valued", "a: tensor = { dtype: DT_INT32 tensor_shape {} int_val: 5 }");
        }"#,
    );
    let runtime = library.load();
    let default = |op| format!("{:?}", runtime.op(op).unwrap().attrs[0].default.as_ref().unwrap());
    assert_eq!(["Addons>Any", "Shaped", "Valued"].map(default), ["[...]", "[2, ?]", "int32[] [5]"]);
}

#[test]
fn one_bad_definition_keeps_out_the_others() {
    let bad = r#"void TF_InitKernel(void) { define("Good", "n: int"); define("Bad", "n: itn"); }"#;
    defining(bad).assert_refused("the op Bad");
    let taken =
        r#"void TF_InitKernel(void) { define("Good", "n: int"); define("Relu", "n: int"); }"#;
    defining(taken).assert_refused("wants the op Relu");
}

#[test]
fn the_search_path_takes_c_plugins() {
    let library = Library::of_file("bias_relu");
    let runtime = builder().search_path(vec![library.folder.path().into()]).build().unwrap();
    let inputs =
        [Tensor::from_slice(&[1, 2], &[1f32, -3.0]).unwrap(), Tensor::vector(&[1f32, 1.0])];
    let got = runtime.execute(&Node::new("BiasRelu", &[]), &inputs).unwrap();
    assert_eq!(got[0].as_slice::<f32>().unwrap(), [2.0, 0.0]);
}
