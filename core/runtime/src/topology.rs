//! Ordering things that depend on each other.

/// What `roots` depend on, each after its dependencies; or else an item that depends on itself.
///
/// Items are numbers below `count`. The order is depth-first, which keeps a value close to its
/// use. `visit(item, needs, later)` lists what must come first, and what is only needed at all.
pub fn sort(
    count: usize,
    roots: impl IntoIterator<Item = usize>,
    mut visit: impl FnMut(usize, &mut Vec<usize>, &mut Vec<usize>),
) -> Result<Vec<usize>, usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        Open,
        Done,
    }
    let mut states = vec![State::New; count];
    let (mut order, mut needs, mut stack) = (Vec::new(), Vec::new(), Vec::new());
    let mut roots: Vec<usize> = roots.into_iter().collect();
    let mut next_root = 0;
    while let Some(&root) = roots.get(next_root) {
        next_root += 1;
        stack.push((root, false));
        while let Some((item, finished)) = stack.pop() {
            match states[item] {
                _ if finished => {
                    states[item] = State::Done;
                    order.push(item);
                }
                State::Done => {}
                State::Open => return Err(item),
                State::New => {
                    states[item] = State::Open;
                    stack.push((item, true));
                    visit(item, &mut needs, &mut roots);
                    stack.extend(needs.drain(..).rev().map(|need| (need, false)));
                }
            }
        }
    }
    Ok(order)
}
