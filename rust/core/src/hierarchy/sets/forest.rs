//! The tree below the cut: when each group existed, and how fast it moves.

use std::ops::Range;

use crate::hierarchy::groups::Lanes;
use crate::hierarchy::{Hierarchy, Linkage, sizes};

/// Heights are lowered by this share, so that rounding never puts a tied pair below its height.
const TIE_MARGIN: f64 = 1e-13;

/// A group of rows that the clustering made.
#[derive(Clone)]
pub struct Node {
    /// The steps at which it could have merged, the one at which it did included.
    pub life: Range<usize>,
    /// The highest merge of its life, or 0.
    pub peak: f64,
    pub size: usize,
    /// The merges between it and its cluster.
    pub depth: usize,
}

/// The groups of the clusters that move at one rate: single rows, and then unions.
pub struct Team {
    pub rate: f64,
    pub nodes: Vec<Node>,
    /// The peaks of the nodes.
    pub peaks: Vec<Lanes>,
    /// The row of each of the first nodes.
    pub rows: Vec<usize>,
    /// How each of the other nodes is made.
    pub unions: Vec<Union>,
}

/// Two earlier nodes of a team, and what the second counts for in their union.
pub struct Union {
    pub parts: [usize; 2],
    pub share: f64,
}

impl Team {
    /// A value for every node, from those of the first nodes and `join(first, second, share)`.
    pub fn fold<T: Copy>(
        &self,
        leaf: impl Fn(usize) -> T,
        join: impl Fn(T, T, f64) -> T,
    ) -> Vec<T> {
        let mut values = Vec::with_capacity(self.nodes.len());
        values.extend((0..self.rows.len()).map(leaf));
        for &Union { parts, share } in &self.unions {
            values.push(join(values[parts[0]], values[parts[1]], share));
        }
        values
    }
}

/// The merges below the cut.
pub struct Forest {
    pub linkage: Linkage,
    /// Larger teams first.
    pub teams: Vec<Team>,
    heights: Vec<f64>,
    /// For each step, the latest earlier one that was higher.
    last_higher: Vec<Option<usize>>,
}

impl Forest {
    /// If the linkage needs a matrix, a team's nodes are in depth-first order, so that the rows of a
    /// union are side by side. Otherwise they are in order of their lives.
    pub fn new(hierarchy: &Hierarchy, rates: &[f64]) -> Self {
        let (rows, linkage) = (hierarchy.data.rows(), hierarchy.linkage);
        let steps = rows - hierarchy.partition.clusters();
        let merges = &hierarchy.merges[..steps];
        let mut forest = Self {
            linkage,
            teams: Vec::new(),
            heights: merges.iter().map(|merge| merge.height).collect(),
            last_higher: Vec::with_capacity(steps),
        };
        for step in 0..steps {
            let higher = forest
                .records(step)
                .find(|s| merges[*s].height > merges[step].height);
            forest.last_higher.push(higher);
        }

        // Single linkage holds every two rows above the last height, so it needs no unions.
        let merges = if linkage == Linkage::Single {
            &[]
        } else {
            merges
        };
        let node = |(id, size): (usize, usize)| Node {
            life: (id + 1).saturating_sub(rows)..steps,
            peak: 0.0,
            size,
            depth: 0,
        };
        let sizes = sizes(&hierarchy.merges)
            .into_iter()
            .take(rows + merges.len());
        let mut nodes: Vec<Node> = sizes.enumerate().map(node).collect();
        for (step, merge) in merges.iter().enumerate().rev() {
            for part in merge.parts {
                nodes[part].life.end = step + 1;
                nodes[part].depth = nodes[rows + step].depth + 1;
            }
        }
        for node in &mut nodes {
            node.peak = forest.highest(node.life.clone());
        }
        let mut labels = hierarchy.partition.labels.clone();
        for merge in merges {
            labels.push(labels[merge.parts[0]]);
        }

        let parts = |id: usize| {
            let [a, b] = merges[id - rows].parts;
            // With the larger part first, a depth-first walk holds few finished parts at a time.
            if nodes[a].size < nodes[b].size {
                [b, a]
            } else {
                [a, b]
            }
        };
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        if linkage.needs_matrix() {
            let mut pending: Vec<usize> =
                order.drain(..).filter(|id| nodes[*id].depth == 0).collect();
            while let Some(id) = pending.pop() {
                order.push(id);
                pending.extend((id >= rows).then(|| parts(id)).into_iter().flatten());
            }
            order.reverse();
        } else {
            order[..rows].sort_by_key(|id| nodes[*id].life.end);
        }

        let mut distinct = rates.to_vec();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let mut places = vec![0; nodes.len()];
        for rate in distinct {
            let members = order
                .iter()
                .filter(|id| rates[labels[**id] as usize] == rate);
            let (leaves, unions): (Vec<usize>, Vec<usize>) = members.partition(|id| **id < rows);
            let ids = || leaves.iter().chain(&unions);
            ids()
                .enumerate()
                .for_each(|(place, id)| places[*id] = place);
            let members: Vec<Node> = ids().map(|id| nodes[*id].clone()).collect();
            let union = |id: &usize| {
                let [a, b] = parts(*id);
                Union {
                    parts: [places[a], places[b]],
                    share: linkage.share(nodes[a].size as f64, nodes[b].size as f64),
                }
            };
            forest.teams.push(Team {
                rate,
                peaks: Lanes::pack(members.iter().map(|node| node.peak), 0.0),
                nodes: members,
                unions: unions.iter().map(union).collect(),
                rows: leaves,
            });
        }
        forest
            .teams
            .sort_by_key(|team| std::cmp::Reverse(team.rows.len()));
        forest
    }

    /// The height that two groups must stay above: 0 if they never existed together.
    pub fn threshold(&self, a: &Node, b: &Node) -> f64 {
        self.highest(a.life.start.max(b.life.start)..a.life.end.min(b.life.end))
    }

    fn highest(&self, steps: Range<usize>) -> f64 {
        let records = self
            .records(steps.end)
            .take_while(|step| *step >= steps.start);
        records
            .last()
            .map_or(0.0, |step| self.heights[step] * (1.0 - TIE_MARGIN))
    }

    /// Going back from the step before `end`, each step that is higher than all those passed.
    fn records(&self, end: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(end.checked_sub(1), |step| self.last_higher[*step])
    }
}
