//! The start of a text file, unpacked and decoded.

use std::io::{self, BufRead, Read};

use super::estimate;
use crate::base::error::{Error, Result};
use crate::exchange::crawl::source::File;

/// Those of compressed files.
pub(super) const ENDINGS: [&str; 9] = ["gz", "gzip", "zst", "zstd", "bz2", "snappy", "sz", "deflate", "lz4"];

const SAMPLE_BYTES: u64 = 1 << 20;
/// A sample grows to this if it has no whole line.
const MAX_LINE_BYTES: u64 = 16 << 20;
const READ_BYTES: u64 = 1 << 20;
/// The decoder of a stream is given this much at a time, so that what it took says how well the file is compressed.
const STEP_BYTES: usize = 4 << 10;
/// A zstd frame asks for a window of up to 2 to this power, as `--long` does.
const MAX_WINDOW_LOG: u32 = 27;

pub(super) struct Sample {
    /// It may end in the middle of a record.
    pub(super) text: String,
    pub(super) is_whole: bool,
    pub(super) compression: Option<&'static str>,
    pub(super) is_utf16: bool,
    pub(super) has_other_encoding: bool,
    pub(super) is_misnamed: bool,
    /// The bytes of the file that the text came from, and all of them.
    share: (u64, u64),
}

/// A file's bytes, which are fetched as they are needed and never past a limit.
struct Fetcher<'f> {
    file: &'f File<'f>,
    buffer: Vec<u8>,
    /// Where the buffer starts in the file, and how much of it has been taken.
    start: u64,
    taken: usize,
    /// Kept apart from the faults that a decoder finds, since it says nothing of the contents.
    failure: Option<Error>,
}

impl BufRead for Fetcher<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.buffer.len() {
            (self.start, self.taken) = (self.start + self.taken as u64, 0);
            self.buffer.clear();
            if self.start > 2 * MAX_LINE_BYTES {
                return Err(io::Error::other("it unpacks to next to nothing"));
            }
            self.buffer = self.file.read(self.start, READ_BYTES).map_err(|error| {
                self.failure = Some(error);
                io::Error::other("the read failed")
            })?;
        }
        Ok(&self.buffer[self.taken..self.buffer.len().min(self.taken + STEP_BYTES)])
    }

    fn consume(&mut self, len: usize) {
        self.taken += len;
    }
}

impl Read for Fetcher<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

/// Hadoop's framing of Snappy: each block has its plain length, and then chunks that each have their packed length.
struct HadoopSnappy<R> {
    input: R,
    left_in_block: usize,
    plain: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopSnappy<R> {
    fn len(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Some(u32::from_be_bytes(bytes))
            .filter(|len| u64::from(*len) <= MAX_LINE_BYTES)
            .map(|len| len as usize)
            .ok_or_else(|| io::Error::other("a block is too large"))
    }
}

impl<R: BufRead> Read for HadoopSnappy<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() && !self.input.fill_buf()?.is_empty() {
            if self.left_in_block == 0 {
                self.left_in_block = self.len()?;
                continue;
            }
            let mut packed = vec![0; self.len()?];
            self.input.read_exact(&mut packed)?;
            let left = self.left_in_block.checked_sub(snap::raw::decompress_len(&packed)?);
            self.left_in_block = left.ok_or_else(|| io::Error::other("a block is longer than it says"))?;
            self.plain = io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&packed)?);
        }
        self.plain.read(out)
    }
}

/// Snappy with no framing, which can only be unpacked whole.
fn raw_snappy(input: &mut impl Read) -> io::Result<io::Cursor<Vec<u8>>> {
    let mut packed = Vec::new();
    input.read_to_end(&mut packed)?;
    if snap::raw::decompress_len(&packed)? as u64 > super::MAX_METADATA_BYTES {
        return Err(io::Error::other("it is Snappy without frames, and unpacks to more than 64 MiB"));
    }
    Ok(io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&packed)?))
}

type Unpacked<'r> = (Option<&'static str>, Box<dyn Read + 'r>);

fn unpacked<'r>(input: &'r mut Fetcher<'_>) -> io::Result<Unpacked<'r>> {
    let path = input.file.path;
    Ok(match input.buffer[..] {
        [0x1f, 0x8b, ..] => (Some("gzip"), Box::new(flate2::bufread::MultiGzDecoder::new(input))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(MAX_WINDOW_LOG)?;
            (Some("zstd"), Box::new(decoder))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            (Some("bzip2"), Box::new(bzip2::bufread::MultiBzDecoder::new(input)))
        }
        [0xff, 6, 0, 0, b's', b'N', ..] => (Some("snappy"), Box::new(snap::read::FrameDecoder::new(input))),
        [0, ..] if path.ends_with(".snappy") => {
            (Some("snappy"), Box::new(HadoopSnappy { input, left_in_block: 0, plain: io::Cursor::default() }))
        }
        _ if path.ends_with(".snappy") => (Some("snappy"), Box::new(raw_snappy(input)?)),
        _ if path.ends_with(".deflate") => {
            (Some("deflate"), Box::new(flate2::bufread::ZlibDecoder::new(input)))
        }
        _ => (None, Box::new(input)),
    })
}

/// The bytes of the sample, their compression, and whether they are all that there is.
fn take_sample(input: &mut Fetcher<'_>) -> io::Result<(Vec<u8>, Option<&'static str>, bool)> {
    let (compression, mut plain) = unpacked(input)?;
    let mut bytes = Vec::new();
    let mut is_whole = plain.by_ref().take(SAMPLE_BYTES).read_to_end(&mut bytes)? < SAMPLE_BYTES as usize;
    if !is_whole && memchr::memchr2_iter(b'\n', b'\r', &bytes).nth(2).is_none() {
        is_whole = plain.take(MAX_LINE_BYTES).read_to_end(&mut bytes)? < MAX_LINE_BYTES as usize;
    }
    Ok((bytes, compression, is_whole))
}

pub(super) fn unknown_format() -> Error {
    Error::invalid("it is not Parquet, ORC, Avro, JSON or delimited text")
}

pub(super) fn too_long() -> Error {
    Error::invalid(format!(
        "its first record is too long: the limit is {} MiB on one line",
        MAX_LINE_BYTES >> 20
    ))
}

impl Sample {
    /// `head` is the start of the file.
    pub(super) fn of(file: &File<'_>, head: Vec<u8>) -> Result<Self> {
        let is_hadoops = head.starts_with(&[0]);
        let mut input = Fetcher { file, buffer: head, start: 0, taken: 0, failure: None };
        let taken = take_sample(&mut input);
        input.failure.map_or(Ok(()), Err)?;
        let (bytes, compression, is_whole) =
            taken.map_err(|cause| Error::invalid(format!("it cannot be unpacked: {cause}")))?;
        let (text, encoding, has_faults) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err(unknown_format());
        }
        let share = (input.start + input.taken as u64, file.size);
        let is_utf16 = encoding != encoding_rs::UTF_8;
        // A sample may end inside a character.
        let has_other_encoding =
            has_faults && !is_utf16 && text.trim_end_matches('\u{fffd}').contains('\u{fffd}');
        let is_misnamed = compression.is_some_and(|compression| {
            !matches!(
                (compression, file.path.rsplit('.').next().unwrap_or_default(), is_hadoops),
                ("gzip", "gz", _)
                    | ("zstd", "zst", _)
                    | ("bzip2", "bz2", _)
                    | ("deflate", "deflate", _)
                    | ("snappy", "snappy", true)
            )
        });
        Ok(Self {
            text: text.into(),
            is_whole,
            compression,
            is_utf16,
            has_other_encoding,
            is_misnamed,
            share,
        })
    }

    /// How many records the file has, if the sample has this many.
    pub(super) fn scaled(&self, records: u64) -> u64 {
        if self.is_whole { records } else { estimate(records, self.share.0, self.share.1) }
    }
}
