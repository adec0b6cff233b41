//! The record of one run of Lloyd's algorithm.

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A row that changes cluster.
#[derive(Clone, Copy)]
pub struct Move {
    pub row: u32,
    pub from: u32,
    pub to: u32,
}

/// A cluster's size, and a 64-bit fingerprint of its rows that stands for them in comparisons.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Members {
    pub size: i64,
    fingerprint: u64,
}

impl Members {
    /// A cluster of one row. The fingerprint is SplitMix64's mixing of its index.
    #[inline(always)]
    pub fn of(row: u32) -> Self {
        let mut bits = (u64::from(row) + 1).wrapping_mul(GOLDEN);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self {
            size: 1,
            fingerprint: bits ^ (bits >> 31),
        }
    }

    /// 64 bits that stand for some clusters, in their order.
    pub fn digest(clusters: impl IntoIterator<Item = Self>, start: u64) -> u64 {
        let mix =
            |bits: u64, next: Self| (bits.rotate_left(23) ^ next.fingerprint).wrapping_mul(GOLDEN);
        clusters.into_iter().fold(start, mix)
    }

    /// Adds other rows, or with `sign` −1 takes them away.
    #[inline(always)]
    pub fn add(&mut self, other: Self, sign: i64) {
        self.size += sign * other.size;
        let change = other.fingerprint.wrapping_mul(sign as u64);
        self.fingerprint = self.fingerprint.wrapping_add(change);
    }
}

impl Move {
    /// The clusters that gain and lose the row, with the sign of the change.
    #[inline(always)]
    pub fn changes(self) -> [(usize, f64); 2] {
        [(self.to as usize, 1.0), (self.from as usize, -1.0)]
    }

    #[inline(always)]
    pub fn apply(self, members: &mut [Members]) {
        let row = Members::of(self.row);
        members[self.to as usize].add(row, 1);
        members[self.from as usize].add(row, -1);
    }
}

/// One assignment of every row.
pub struct Step {
    /// The clusters after it.
    pub members: Vec<Members>,
    /// Their means, which are the next step's centres.
    pub means: Vec<f64>,
    /// How its labels differ from the step before; empty for the first.
    pub moves: Vec<Move>,
    /// The rows that it gave to emptied clusters.
    pub refills: Vec<Move>,
    pub near: NearRows,
}

/// Every row with less slack than a floor: the only ones that a small change can relabel.
pub struct NearRows {
    pub floor: f64,
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub slacks: Vec<f64>,
}

impl NearRows {
    /// How many of `rows` a fit aims to record.
    pub fn target_size(rows: usize) -> usize {
        (8 * rows.isqrt()).min(rows / 4)
    }

    /// None yet, with room for some.
    pub fn new(floor: f64, room: usize) -> Self {
        let (rows, labels) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let slacks = Vec::with_capacity(room);
        Self {
            floor,
            rows,
            labels,
            slacks,
        }
    }

    #[inline(always)]
    pub fn note(&mut self, row: u32, label: u32, slack: f64) {
        if slack < self.floor {
            self.rows.push(row);
            self.labels.push(label);
            self.slacks.push(slack);
        }
    }

    pub fn join(mut self, later: Self) -> Self {
        self.rows.extend(later.rows);
        self.labels.extend(later.labels);
        self.slacks.extend(later.slacks);
        self
    }
}

/// A run, from its starting centres to its last labels.
pub struct Run {
    pub start: Vec<f64>,
    pub steps: Vec<Step>,
    pub labels: Vec<u32>,
    pub converged: bool,
    /// The sum of squared distances to the centres of the last step.
    pub inertia: f64,
}

impl Run {
    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The centres to which a step assigned rows.
    pub fn centres(&self, step: usize) -> &[f64] {
        (step.checked_sub(1)).map_or(&self.start, |before| &self.steps[before].means)
    }

    /// The clusters that it ends with.
    pub fn clusters(&self) -> &[Members] {
        &self.steps[self.last()].members
    }

    /// The sum of squares within those clusters, which is below the inertia until it converges.
    pub fn squares(&self) -> f64 {
        let (last, centres) = (&self.steps[self.last()], self.centres(self.last()));
        let features = centres.len() / last.members.len();
        let size = |index: usize| last.members[index / features].size as f64;
        let excess = |index: usize| size(index) * (last.means[index] - centres[index]).powi(2);
        (0..centres.len()).fold(self.inertia, |squares, index| squares - excess(index))
    }

    /// The labels after a step.
    pub fn labels_after(&self, step: usize) -> Vec<u32> {
        let mut labels = self.labels.clone();
        let later = self.steps[step + 1..].iter().rev();
        for moved in later.flat_map(|step| &step.moves) {
            labels[moved.row as usize] = moved.from;
        }
        labels
    }
}
