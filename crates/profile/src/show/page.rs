//! One page that needs no other file. It holds the JSON, and its script puts all text in with `textContent`.

use std::collections::BTreeSet;

use serde_json::Value;
use softwarp_source::read_source;

use crate::Profile;

pub fn page(profiles: &[Profile]) -> String {
    let instructions = profiles.iter().flat_map(|profile| &profile.instructions);
    let files: BTreeSet<&str> =
        instructions.filter_map(|it| Some(it.source.as_ref()?.file.as_str())).collect();
    let mut data = super::json(profiles);
    data["sources"] =
        files.into_iter().filter_map(|file| Some((file, read_source(file)?))).collect::<Value>();
    // In JSON a `<` can only be in a string, and there it could end the element.
    let data = data.to_string().replace('<', "\\u003c");
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        data = data
    )
}
