//! What a cause or an error means. The manual's own pages are the text.

use crate::cuda::CuResult;
use crate::finding::Cause;

const CAUSES: &str = include_str!("../../docs/causes.md");
const ERRORS: &str = include_str!("../../docs/errors.md");

/// `topic` is a cause's name, or an error's code, name or words.
pub fn explain(topic: &str) -> Option<String> {
    let topic = topic.trim().to_lowercase();
    if let Some(cause) = Cause::named(&topic.replace(['_', ' '], "-")) {
        return section(CAUSES, |heading| heading == cause.name());
    }
    let known = CuResult::KNOWN.iter().filter(|(code, name, text)| {
        let (name, text) = (name.to_lowercase(), text.to_lowercase());
        let squeezed = |name: &str| name.replace('_', "");
        topic == code.0.to_string()
            || squeezed(&topic).trim_start_matches("cudaerror") == squeezed(&name)
            || topic.contains(&text)
            || (topic.contains(' ') && text.contains(&topic))
    });
    let (code, name, _) = known.into_iter().next()?;
    let lists_it =
        |heading: &str| heading.split([':', ',', ' ']).any(|word| word == code.0.to_string());
    let body = section(ERRORS, lists_it)
        .or_else(|| section(ERRORS, |heading| heading == "Other errors"))?;
    Some(format!("{code} is CUDA_ERROR_{name}\n{}", body.split_once('\n')?.1))
}

/// A heading of the second level, and what follows it up to the next.
fn section(page: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let found = page
        .split("\n## ")
        .skip(1)
        .find(|section| section.lines().next().is_some_and(&is_wanted))?;
    Some(format!("{}\n", found.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_is_explained_with_a_fix() {
        for cause in Cause::ALL {
            assert!(explain(cause.name()).unwrap().contains("\nFix: "), "{cause}");
        }
    }

    #[test]
    fn an_error_is_found_however_it_is_written() {
        let by_code = explain("719").unwrap();
        assert!(
            by_code
                .starts_with("\"unspecified launch failure\" (719) is CUDA_ERROR_LAUNCH_FAILED\n")
        );
        for topic in [
            "CUDA_ERROR_LAUNCH_FAILED",
            "launch failure",
            "RuntimeError: CUDA error: unspecified launch failure",
        ] {
            assert_eq!(explain(topic).as_ref(), Some(&by_code), "{topic}");
        }
        assert_eq!(explain("cudaErrorIllegalAddress"), explain("700"));
        assert_eq!(explain("12345"), None);
    }
}
