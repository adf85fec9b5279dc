//! One model, many threads.

use std::thread;

use tenon::{Model, Options, Runtime, Tensor};

use crate::{assert_close, fixture, load, rows};

#[test]
fn concurrent_runs_with_different_shapes_get_their_own_answers() {
    let model = load("recurrent", &Options::default());
    thread::scope(|scope| {
        for case in [0, 1, 2, 0, 1, 2] {
            let model = &model;
            scope.spawn(move || {
                let read = |side| tenon::read_npy(&fixture(&format!("recurrent/{side}{case}.npy")));
                let (x, y) = (read("x").unwrap(), read("y").unwrap());
                for _ in 0..20 {
                    assert_close(&model.run(&[("series", x.clone())]).unwrap()["output_0"], &y);
                }
            });
        }
    });
}

#[test]
fn concurrent_updates_of_a_variable_all_count() {
    let model = load("functions", &Options::default());
    let count_to = |n: i32| model.run_signature("count_to", &[("n", Tensor::scalar(n))]).unwrap();
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| count_to(250)))));
    assert_eq!(count_to(0)["count"], Tensor::scalar(1000));
}

#[test]
fn any_number_of_threads_gives_the_same_answer_while_runs_compete_for_the_pool() {
    let count = 200_000;
    let x = rows(&Vec::from_iter((0..count).flat_map(|row| [row as f32, 1.0])));
    let y = rows(&Vec::from_iter((0..count).flat_map(|row| [row as f32 + 1.0, 2.0])));
    for threads in [1, 2, 5] {
        let runtime = Runtime::builder().threads(threads).build().unwrap();
        let model = Model::load(&runtime, &fixture("functions"), &Options::default()).unwrap();
        let run = || model.run_signature("pick", &[("x", x.clone()), ("n", Tensor::scalar(0))]);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..3).for_each(|_| assert_eq!(run().unwrap()["y"], y)));
            }
        });
    }
}
