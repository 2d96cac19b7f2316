//! Small [`Parameters`] as one string, which takes a third of the time of a list of texts to make, copy and drop.

use super::parameters::Form;
use super::{Parameters, Text};
use crate::codec::malformed;
use crate::error::Result;

/// An offset is two bytes of seven bits, which are valid in a string.
const MAX_BYTES: usize = 1 << 14;
/// They are searched one by one.
const MAX_ENTRIES: usize = 32;

/// Each key and value in turn; then the offset of each, and of their end; then the number of entries.
#[derive(Clone)]
pub(super) struct Packed(Box<str>);

impl Packed {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.as_bytes().last().map_or(0, |len| usize::from(*len))
    }

    #[inline]
    pub(super) fn entry(&self, index: usize) -> (&str, &str) {
        let offsets = &self.0.as_bytes()[self.0.len() - 3 - 4 * (self.len() - index)..][..6];
        let [start, middle, end] =
            [0, 2, 4].map(|at| usize::from(offsets[at]) << 7 | usize::from(offsets[at + 1]));
        (&self.0[start..middle], &self.0[middle..end])
    }
}

/// Makes one map after another out of entries that come in key order.
#[derive(Default)]
pub(crate) struct Packer {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

/// The eight digits of a number below 100,000,000, from the lowest byte up.
#[inline]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let high = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = high | ((fours - 100 * high) << 16);
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((twos - 10 * tens) << 8)
}

impl Packer {
    #[inline]
    pub(crate) fn begin(&mut self, entries: usize) {
        self.bytes.clear();
        self.bytes.reserve(256);
        self.starts.clear();
        self.starts.reserve(2 * entries + 1);
    }

    /// Adds a key, or the value of the last one.
    #[inline]
    pub(crate) fn text(&mut self, text: &str) {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Counts have every length, so this does not branch on it, as `itoa` and a copy would.
    #[inline]
    pub(crate) fn number(&mut self, number: u64) {
        const HALF: u64 = 100_000_000;
        if number >= HALF * HALF {
            return self.text(itoa::Buffer::new().format(number));
        }
        let digits = u128::from(eight_digits(number / HALF)) | u128::from(eight_digits(number % HALF)) << 64;
        let (start, zeros) = (self.bytes.len(), (digits | 1 << 120).trailing_zeros() / 8);
        self.starts.push(start);
        self.bytes
            .extend_from_slice(&(digits >> (8 * zeros) | u128::from_le_bytes([b'0'; 16])).to_le_bytes());
        self.bytes.truncate(start + 16 - zeros as usize);
    }

    #[inline]
    pub(crate) fn finish(&mut self) -> Result<Parameters> {
        let (entries, end) = (self.starts.len() / 2, self.bytes.len());
        self.starts.push(end);
        if end >= MAX_BYTES || entries > MAX_ENTRIES {
            return self.unpacked();
        }
        self.bytes.extend(self.starts.iter().flat_map(|start| [(start >> 7) as u8, *start as u8 & 0x7F]));
        self.bytes.push(entries as u8);
        Ok(Parameters(Form::Packed(Packed(str::from_utf8(&self.bytes).map_err(|_| malformed())?.into()))))
    }

    #[cold]
    fn unpacked(&self) -> Result<Parameters> {
        let all = str::from_utf8(&self.bytes).map_err(|_| malformed())?;
        let text = |from: usize, to: usize| Text::from(&all[from..to]);
        let entries = self.starts.windows(3).step_by(2).map(|at| (text(at[0], at[1]), text(at[1], at[2])));
        Ok(Parameters::from_sorted(entries.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_map_acts_as_a_plain_one() {
        let (mut random, mut packer) = (fastrand::Rng::with_seed(1), Packer::default());
        for round in 0..2000 {
            let (mut plain, entries) = (Parameters::new(), round % 36);
            packer.begin(entries);
            for key in (0..entries).map(|nth| format!("é{:02}", 2 * nth)) {
                let power = 10_u64.pow(random.u32(..20));
                let number = [power - 1, power, random.u64(..power)][random.usize(..3)];
                let text = (random.u8(..9) == 0).then(|| "ü".repeat(random.usize(..round * 4 + 1)));
                packer.text(&key);
                match &text {
                    Some(text) => packer.text(text),
                    None => packer.number(number),
                }
                plain.insert(key, text.unwrap_or(number.to_string()));
            }
            let (mut packed, key) = (packer.finish().unwrap(), format!("é{:02}", random.usize(..74)));
            assert_eq!((&packed, packed.get(&key)), (&plain, plain.get(&key)));
            assert_eq!(packed.clone().remove(&key), plain.clone().remove(&key));
            assert_eq!(packed.insert(&key, "new"), plain.insert(&key, "new"));
            assert_eq!(packed, plain);
        }
    }
}
