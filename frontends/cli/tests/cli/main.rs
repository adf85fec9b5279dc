//! The command, as its users meet it, with real shared libraries.

mod bad_input;
mod builds;
mod checking;
mod command;
mod examples;
mod faults;
mod flags;
mod graphs;
mod inspecting;
mod installing;
mod json;
mod limits;
mod loading;
mod placement;
mod running;
mod templates;
