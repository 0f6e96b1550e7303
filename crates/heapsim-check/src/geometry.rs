//! `page`: what holds of every slotted page, whatever is on it.

use heapsim_page::{LINE_POINTER_SIZE, MAXALIGN, PAGE_HEADER_SIZE, Page, PageFlags, maxalign};

/// Whether two pages have the same bounds and the same line pointers.
pub(crate) fn same_layout(a: &Page, b: &Page) -> bool {
    let array = PAGE_HEADER_SIZE..a.lower().clamp(PAGE_HEADER_SIZE, a.bytes().len());
    (a.lower(), a.upper(), a.special()) == (b.lower(), b.upper(), b.special())
        && a.bytes()[array.clone()] == b.bytes()[array]
}

/// What is wrong with the page's header or with where its items lie.
pub fn problem(page: &Page, special_size: usize) -> Option<String> {
    let (lower, upper, special, size) = (page.lower(), page.upper(), page.special(), page.size().bytes());
    let bounds_hold =
        PAGE_HEADER_SIZE <= lower && lower <= upper && upper <= special && special + special_size == size;
    if !bounds_hold || !lower.is_multiple_of(LINE_POINTER_SIZE) || !upper.is_multiple_of(MAXALIGN) {
        return Some(format!("has the bounds lower {lower}, upper {upper}, special {special}"));
    }
    if page.size_and_version() != (size, 4) || !PageFlags::all().contains(page.flags()) {
        return Some("has a wrong size, version or flags in its header".into());
    }
    // One bit for each aligned word of the largest page.
    let mut taken = [0_u64; 32768 / MAXALIGN / 64];
    for (offset, item) in
        page.line_pointers().filter_map(|(offset, pointer)| Some((offset, pointer.storage()?)))
    {
        if item.is_empty() || item.start < upper || item.end > special || !item.start.is_multiple_of(MAXALIGN)
        {
            return Some(format!("has item {offset} at bytes {item:?}, out of place"));
        }
        let (mut word, end) = (item.start / MAXALIGN, maxalign(item.end) / MAXALIGN);
        while word < end {
            let count = (end - word).min(64 - word % 64);
            let bits = (u64::MAX >> (64 - count)) << (word % 64);
            if taken[word / 64] & bits != 0 {
                return Some(format!("has item {offset} overlapping another"));
            }
            taken[word / 64] |= bits;
            word += count;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use heapsim_page::{BlockSize, LinePointer, OffsetNumber};

    use super::*;

    #[test]
    fn misplaced_items_are_found() {
        let mut page = Page::new(BlockSize::Kb1, 0);
        page.push_item(&[1; 600]);
        page.push_item(&[2; 40]);
        assert_eq!(problem(&page, 0), None);
        for (off, len, expected) in [
            (392, 40, "overlapping"),
            (388, 8, "out of place"),
            (16, 8, "out of place"),
            (1016, 16, "out of place"),
        ] {
            page.set_line_pointer(OffsetNumber(2), LinePointer::Normal { off, len });
            assert!(problem(&page, 0).unwrap().contains(expected), "{off} {len}");
        }
        assert!(problem(&page, 16).unwrap().contains("bounds"));
    }
}
