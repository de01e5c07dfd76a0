//! Small conversions that every layer shares.

pub use plumbline_findings::files::line_at;
use serde::Serialize;
use sha2::{Digest, Sha256};

/// Reads and [decodes](decode) a file outside git's objects.
pub fn read(path: &std::path::Path) -> std::io::Result<String> {
    Ok(plumbline_findings::files::read_text(path, MAX_TEXT_BYTES)?.text)
}

/// Above the largest receipt or test report that is expected.
const MAX_TEXT_BYTES: u64 = 256 << 20;

/// The text of a file with no byte-order mark and Unix line ends, so that every checkout reads alike.
pub fn decode(bytes: &[u8]) -> String {
    plumbline_findings::files::decode(bytes.to_vec()).text
}

/// Whether two texts are equal, or `new` is `old` with letters in the place of bytes that were not UTF-8.
pub fn is_same_or_recoded(old: &str, new: &str) -> bool {
    let ascii = |text: &str| text.replace(|c: char| !c.is_ascii(), "");
    old == new || (old.contains(char::REPLACEMENT_CHARACTER) && ascii(old) == ascii(new))
}

/// SHA-256 in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Compact JSON of one of our own types, none of which can fail to serialise.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our maps have string keys")
}

/// Indented JSON with a final line end.
pub fn pretty_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our maps have string keys") + "\n"
}

/// The first line that holds `needle`, or else the first line.
pub fn line_of(text: &str, needle: &str) -> usize {
    line_at(text, text.find(needle).unwrap_or(0))
}

/// The text with each run of white space or control characters as one space.
pub fn one_line(text: &str) -> String {
    list_with(text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()), " ")
}

/// The items, separated by commas.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    list_with(items, ", ")
}

/// The items, separated by `separator`.
pub fn list_with(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// "1 commit", "2 commits".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// One shell word.
pub fn quote(word: &str) -> String {
    let word = one_line(word);
    shlex::try_quote(&word).expect("NUL is a control character, and those are gone").into_owned()
}

/// Whether `word` stands in `text` as a whole word, in any letter case.
pub fn mentions(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    let inside = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(&word)
        .any(|(at, _)| !text[..at].ends_with(inside) && !text[at + word.len()..].starts_with(inside))
}

/// The candidate that `typed` most resembles, if it is close enough to be a typo.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (strsim::damerau_levenshtein(typed, candidate), candidate));
    scored
        .min()
        .filter(|(distance, _)| (1..=typed.len().div_ceil(4)).contains(distance))
        .map(|(_, candidate)| candidate)
}

/// The abbreviation of a commit id that findings print.
pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// The last component of a path in the repository.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The rest of `path` if it lies below `folder`.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// Today in UTC.
pub fn today() -> jiff::civil::Date {
    jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date()
}

/// A computed number without the binary noise of its last digits.
pub fn rounded(number: f64) -> f64 {
    format!("{number:.11e}").parse().unwrap_or(number)
}

/// A statistic as people read it: to six decimals, or to six digits if it is too small for those.
pub fn decimals(number: f64) -> f64 {
    let text = if number.abs() < 1e-3 { format!("{number:.5e}") } else { format!("{number:.6}") };
    text.parse().unwrap_or(number)
}

/// "0.4 s", "12 min", "3.5 h".
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is a literal"));
        &*PATTERN
    }};
}
pub(crate) use pattern;
