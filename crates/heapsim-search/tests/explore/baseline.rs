//! The explorer's graph as a stateright model: an independent search to count against, and to time against.

use std::hash::{Hash, Hasher};

use heapsim_search::{Action, Space, State};
use stateright::{Checker, Model, Property};

/// A state with its fingerprint, or nothing after a violation.
#[derive(Clone, Debug)]
pub(crate) struct Node(u128, Option<(State, Vec<Action>)>);

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

struct Baseline(Space);

impl Baseline {
    fn node(&self, mut state: State) -> Node {
        let actions = self.0.actions(&mut state).ok();
        Node(state.fingerprint(), actions.map(|actions| (state, actions.into_vec())))
    }
}

impl Model for Baseline {
    type State = Node;
    type Action = Action;

    fn init_states(&self) -> Vec<Node> {
        vec![self.node(self.0.start())]
    }

    fn actions(&self, node: &Node, actions: &mut Vec<Action>) {
        actions.extend(node.1.iter().flat_map(|(_, actions)| actions));
    }

    fn next_state(&self, node: &Node, action: Action) -> Option<Node> {
        let mut state = node.1.as_ref()?.0.clone();
        Some(if self.0.apply(&mut state, action).is_ok() { self.node(state) } else { Node(0, None) })
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("every invariant holds", |_, node: &Node| node.1.is_some())]
    }
}

/// How many distinct states stateright's depth-first search finds, unless it finds a violation.
pub(crate) fn count_states(space: Space, threads: usize) -> Option<u64> {
    let checker = Baseline(space).checker().threads(threads).spawn_dfs().join();
    checker.discoveries().is_empty().then(|| checker.unique_state_count() as u64)
}
