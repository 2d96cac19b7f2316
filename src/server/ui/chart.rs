//! Partitions over their key of time as bars. On an axis of dates or numbers, what is missing is marked.

use maud::{Markup, html};

use super::parts::counted;
use crate::model::timeline::{Gap, Timeline, span};

const MAX_BARS: usize = 180;
const GAPS_SHOWN: usize = 8;
const GAPS_LISTED: usize = 5000;
const HEIGHT: u64 = 100;

fn named(gaps: &[Gap]) -> String {
    Vec::from_iter(gaps.iter().take(GAPS_LISTED).map(Gap::to_string)).join(", ")
        + if gaps.len() > GAPS_LISTED { ", …" } else { "" }
}

pub(super) fn figure(Timeline { key, slots, gaps, is_cut_short, .. }: Timeline, is_filtered: bool) -> Markup {
    let [(first, _), .., (last, _)] = &slots[..] else { return html! {} };
    let bars = Vec::from_iter(slots.chunks(slots.len().div_ceil(MAX_BARS)));
    let total = |bar: &[(String, u64)]| bar.iter().map(|(_, count)| count).sum::<u64>();
    // The last bar may stand for fewer values, so heights are averages.
    let level = |bar: &[(String, u64)]| total(bar) * HEIGHT / bar.len() as u64;
    let (highest, (first_gaps, more_gaps)) = (
        bars.iter().map(|bar| level(bar)).max().unwrap_or(0).max(1),
        gaps.split_at(gaps.len().min(GAPS_SHOWN)),
    );
    html! { figure {
        svg viewBox={ "0 0 " (10 * bars.len()) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label={ "Partitions by " (key) } {
            @for (at, bar) in bars.iter().enumerate() {
                @let has_gap = bar.iter().any(|(_, count)| *count == 0);
                @let height = if has_gap { HEIGHT } else { (level(bar) * (HEIGHT * 4 / 5) / highest).max(2) };
                rect .gap[has_gap] x=(10 * at + 1) y=(HEIGHT - height) width="8" height=(height) {
                    title { (span(bar)) ": " (counted(total(bar), "partition")) }
                }
            }
        }
        figcaption { span { (first) } span { "partitions by " (key) ", up to " (slots.iter().map(|(_, count)| *count).max().unwrap_or(0)) " each" } span { (last) } }
        @if is_cut_short { p .quiet { "The table has too many different values for all of them to be charted and checked." } }
        @if !gaps.is_empty() { p .missing {
            (if is_filtered { "No match for " } else { "Missing: " }) (named(first_gaps))
        } }
        @if !more_gaps.is_empty() { details { summary { (counted(more_gaps.len() as u64, "more gap")) } p { (named(more_gaps)) } } }
    } }
}
