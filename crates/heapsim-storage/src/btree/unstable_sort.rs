//! The quicksort of Bentley and McIlroy ("Engineering a Sort Function", 1993).
//!
//! Two split points are often equally good, and PostgreSQL takes whichever its sort leaves first. CLUSTER orders equal keys likewise. So this
//! must be the same unstable algorithm, with the same pivot choices and the same early exit for sorted input.

use std::cmp::Ordering;

pub(crate) fn pg_qsort<T, K: Ord>(items: &mut [T], key: &impl Fn(&T) -> K) {
    let len = items.len();
    if len < 7 || items.is_sorted_by_key(key) {
        // Both cases are stable.
        items.sort_by_key(key);
        return;
    }
    items.swap(0, choose_pivot(items, key));
    let (less, greater) = partition(items, key);
    pg_qsort(&mut items[..less], key);
    pg_qsort(&mut items[len - greater..], key);
}

fn choose_pivot<T, K: Ord>(items: &[T], key: &impl Fn(&T) -> K) -> usize {
    let median = |a: usize, b: usize, c: usize| {
        let (x, y, z) = (key(&items[a]), key(&items[b]), key(&items[c]));
        match (x < y, x < z) {
            (true, _) if y < z => b,
            (false, _) if y > z => b,
            (true, true) | (false, false) => c,
            _ => a,
        }
    };
    let (middle, last, step) = (items.len() / 2, items.len() - 1, items.len() / 8);
    match items.len() {
        7 => middle,
        8..=40 => median(0, middle, last),
        _ => median(
            median(0, step, 2 * step),
            median(middle - step, middle, middle + step),
            median(last - 2 * step, last - step, last),
        ),
    }
}

/// Partitions around the first item, and returns how many are less and how many greater.
///
/// Equal items gather at both ends on the way, and are swapped into the middle last:
/// `[equal | less | unseen | greater | equal]`.
fn partition<T, K: Ord>(items: &mut [T], key: &impl Fn(&T) -> K) -> (usize, usize) {
    let (pivot, len) = (key(&items[0]), items.len());
    let (mut less_start, mut unseen, mut greater_end) = (1, 1..len, len);
    while !unseen.is_empty() {
        let (first, last) = (unseen.start, unseen.end - 1);
        match (key(&items[first]).cmp(&pivot), key(&items[last]).cmp(&pivot)) {
            (Ordering::Less, _) => unseen.start += 1,
            (Ordering::Equal, _) => {
                items.swap(less_start, first);
                less_start += 1;
                unseen.start += 1;
            }
            (_, Ordering::Greater) => unseen.end -= 1,
            (_, Ordering::Equal) => {
                greater_end -= 1;
                items.swap(last, greater_end);
                unseen.end -= 1;
            }
            (_, Ordering::Less) => {
                items.swap(first, last);
                unseen = first + 1..last;
            }
        }
    }
    let boundary = unseen.start;
    let (less, greater) = (boundary - less_start, greater_end - boundary);
    let (left, right) = (less_start.min(less), greater.min(len - greater_end));
    (0..left).for_each(|at| items.swap(at, boundary - left + at));
    (0..right).for_each(|at| items.swap(boundary + at, len - right + at));
    (less, greater)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_sorts_at_every_length() {
        for len in 0..200_u32 {
            let mut items: Vec<_> =
                (0..len).map(|at| at.wrapping_mul(2_654_435_761) % (len / 3 + 1)).collect();
            let mut expected = items.clone();
            expected.sort_unstable();
            super::pg_qsort(&mut items, &|it| *it);
            assert_eq!(items, expected);
        }
    }
}
