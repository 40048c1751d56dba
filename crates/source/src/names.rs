//! Names as their authors wrote them, and patterns for them.

use cpp_demangle::{DemangleOptions, Symbol};

/// A kernel's name as its author wrote it, without its parameters.
pub fn demangled(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new().no_params().no_return_type()).unwrap_or_else(|| symbol.into())
}

/// A variable's name without the function or the namespace that it is in.
pub fn variable_name(symbol: &str) -> String {
    demangled(symbol).rsplit("::").next().unwrap_or(symbol).into()
}

/// The types of a C++ kernel's parameters, such as `float const*`.
pub fn parameter_types(symbol: &str) -> Option<Vec<String>> {
    let whole = demangle(symbol, DemangleOptions::new())?;
    let (mut types, mut depth, mut end) = (Vec::new(), 0, whole.strip_suffix(')')?.len());
    for (at, character) in whole[..end].char_indices().rev() {
        match (character, depth) {
            (',' | '(', 0) => types.push(whole[at + 1..std::mem::replace(&mut end, at)].trim().to_owned()),
            (')' | '>', _) => depth += 1,
            ('(' | '<', _) => depth -= 1,
            _ => {}
        }
        if character == '(' && end == at {
            return Some(types.into_iter().rev().filter(|name| !name.is_empty()).collect());
        }
    }
    None
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle(&options).ok()
}

/// In the pattern, `*` stands for any text.
pub fn is_like(pattern: &str, text: &str) -> bool {
    let Some(((first, middle), last)) = pattern.split_once('*').map(|(first, rest)| {
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        ((first, middle), last)
    }) else {
        return pattern == text;
    };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        let like = ["scan", "*", "s*n", "*ca*", "s*c*a*n"].map(|pattern| is_like(pattern, "scan"));
        let unlike = ["sca", "scan*n", "*ac*", "s*a*c*"].map(|pattern| is_like(pattern, "scan"));
        assert_eq!((like, unlike), ([true; 5], [false; 4]));
    }

    #[test]
    fn names_are_as_their_authors_wrote_them() {
        assert_eq!(["_ZN2ns6reduceILi4EEEvPf", "i", "_Zx"].map(demangled), ["ns::reduce<4>", "i", "_Zx"]);
        assert_eq!(variable_name("_ZZ9transposeE4tile"), "tile");
    }

    #[test]
    fn parameters_part_only_at_their_own_commas() {
        let types = parameter_types("_Z1kIiEvPKf4PairIidEPFviiET_").unwrap();
        assert_eq!(types, ["float const*", "Pair<int, double>", "void (*)(int, int)", "int"]);
        assert_eq!(["_Z1kv", "k"].map(parameter_types), [Some(Vec::new()), None]);
    }
}
