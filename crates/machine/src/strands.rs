//! Lists of strands, in a layout that compiled code reads and appends to.

/// Some lanes of one warp, and where they go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strand {
    /// An index into [`Engine::sites`](crate::Engine::sites).
    pub site: u32,
    pub warp: usize,
    pub mask: u32,
}

/// Records of `stride` words: the site and above it the mask, then the warp, then the engine's scalars.
#[derive(Clone, Debug, Default)]
pub struct Strands {
    words: Vec<u64>,
    stride: usize,
    len: usize,
}

impl PartialEq for Strands {
    fn eq(&self, other: &Self) -> bool {
        self.words[..self.len * self.stride] == other.words[..other.len * other.stride]
    }
}

impl Strands {
    /// Words of a record before its scalars.
    pub const HEADER: usize = 2;

    /// Empties the list, and sets how many scalars a record has.
    pub(crate) fn reset(&mut self, scalars: usize) {
        (self.stride, self.len) = (Self::HEADER + scalars, 0);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Makes room for `count` records in all, and gives their words for code that writes them itself.
    #[inline]
    pub fn reserve(&mut self, count: usize) -> &mut [u64] {
        if self.words.len() < count * self.stride {
            self.words.resize(count * self.stride, 0);
        }
        &mut self.words
    }

    /// For code that has written records itself.
    #[inline]
    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    #[inline]
    fn record(&self, index: usize) -> &[u64] {
        &self.words[index * self.stride..][..self.stride]
    }

    #[inline]
    pub fn get(&self, index: usize) -> Strand {
        let record = self.record(index);
        Strand { site: record[0] as u32, mask: (record[0] >> 32) as u32, warp: record[1] as usize }
    }

    pub fn iter(&self) -> impl Iterator<Item = Strand> {
        (0..self.len).map(|index| self.get(index))
    }

    #[inline]
    fn append(&mut self) -> &mut [u64] {
        self.len += 1;
        let (end, stride) = (self.len * self.stride, self.stride);
        &mut self.reserve(self.len)[end - stride..end]
    }

    /// Appends a record whose scalars mean nothing.
    #[inline]
    pub fn push(&mut self, Strand { site, warp, mask }: Strand) {
        let record = self.append();
        (record[0], record[1]) = (u64::from(mask) << 32 | u64::from(site), warp as u64);
    }

    /// Appends the lanes `mask` of a record of `other`.
    pub fn push_part(&mut self, other: &Strands, index: usize, mask: u32) {
        let record = self.append();
        record.copy_from_slice(other.record(index));
        record[0] = u64::from(mask) << 32 | u64::from(record[0] as u32);
    }

    /// Like [`Strands::push_part`], but joins a record with the same site, warp and first `scalars` scalars
    /// if there is one. The scalars hold facts about a strand's lanes, so unequal ones cannot merge.
    pub(crate) fn merge_part(&mut self, other: &Strands, index: usize, mask: u32, scalars: usize) {
        let new = &other.record(index)[..Self::HEADER + scalars];
        let same =
            |old: &[u64]| old[1] == new[1] && old[0] as u32 == new[0] as u32 && old[2..new.len()] == new[2..];
        match (0..self.len).rev().find(|&at| mask != u32::MAX && same(self.record(at))) {
            Some(at) => self.words[at * self.stride] |= u64::from(mask) << 32,
            None => self.push_part(other, index, mask),
        }
    }
}
