//! The runs that show the principal whether a golden of one seed has moved, or is merely noisy.

use crate::commands::golden::banding;
use crate::exec::sampling::Producers;
use crate::output::Refusal;
use crate::records::band::{Band, DEFAULT_SEEDS};
use crate::records::golden::{Golden, Terms};
use crate::text::list;
use anyhow::Result;

/// A band to offer in the place of single values, or why there is none. A band that is `asked` for has to come about.
pub fn offer(
    producers: &mut Producers<'_>,
    golden: &Golden,
    terms: &Terms,
    asked: Option<u32>,
) -> Result<Result<Band, String>> {
    let mut band = |count| {
        let sample = banding::measure(producers, golden, count)?;
        Ok(banding::band_of(golden, terms, &sample))
    };
    if let Some(count) = asked {
        return Ok(Ok(band(count)?.map_err(crate::output::refusal)?));
    }
    // Most producers ignore the seed, and one more run is enough to see that.
    let measured: Result<_> = band(2).and_then(|two| if two.is_ok() { band(DEFAULT_SEEDS) } else { Ok(two) });
    match measured.map_err(anyhow::Error::downcast::<Refusal>) {
        Ok(band) => Ok(band.map_err(|_| "another seed gives the same result".into())),
        Err(Ok(Refusal(findings))) => {
            Ok(Err(list(findings.iter().filter_map(|finding| finding.message.lines().next()))))
        }
        Err(Err(error)) => Err(error),
    }
}

/// Each metric's raw values and the band that they make, with where the sealed value lies.
pub fn evidence(golden: &Golden, band: &Band) -> Vec<String> {
    let line = |((metric, values), edges): ((&String, &Vec<f64>), String)| {
        let sealed = golden.spec.values.get(metric).zip(golden.spec.band_edges(band, metric, 1));
        let verdict = match sealed {
            Some((value, [_, lower, upper])) if (lower..=upper).contains(value) => {
                format!("; the sealed {value} lies inside, so noise can explain the move")
            }
            Some((value, _)) => format!("; the sealed {value} lies outside, so the move is more than noise"),
            None => String::new(),
        };
        format!("as a band, {edges} (seeds {} gave {}){verdict}", list(&band.seeds), list(values))
    };
    band.values.iter().zip(banding::edges(golden, band)).map(line).collect()
}
