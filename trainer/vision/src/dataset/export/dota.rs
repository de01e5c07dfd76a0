//! Writing DOTA rows.

use super::{label_file, save, yaml};
use crate::dataset::classes::loose;
use crate::dataset::{Dataset, Object, Split};
use plumbline_findings::Finding;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// Writes `SPLIT/labelTxt` and `data.yaml`. DOTA has no crowds, so they are marked difficult.
pub(crate) fn dota(dataset: &Dataset, split: &Split, root: &Path) -> Result<(), Finding> {
    save(&root.join("data.yaml"), &yaml::names(&dataset.classes))?;
    let (words, folder) = (dota_words(&dataset.classes), root.join(&split.name).join("labelTxt"));
    let row = |object: &Object| {
        let corners = object.shape.corners().map(|[x, y]| format!("{x:.4} {y:.4} ")).concat();
        format!("{corners}{} {}\n", words[object.class], u8::from(object.difficult || object.crowd))
    };
    for item in &split.items {
        save(&label_file(&folder, item, "txt"), &String::from_iter(item.objects.iter().map(row)))?;
    }
    Ok(())
}

/// Each class as one word of a row: its name with hyphens for spaces, or its id if the name would not read back.
fn dota_words(classes: &[String]) -> Vec<String> {
    let mut spellings: HashMap<String, usize> = HashMap::new();
    classes.iter().for_each(|name| *spellings.entry(loose(name)).or_default() += 1);
    let names: HashSet<&String> = classes.iter().collect();
    let word = |(id, name): (usize, &String)| {
        let plain =
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || " -_".contains(c));
        if plain && spellings[&loose(name)] == 1 {
            return name.replace(' ', "-");
        }
        // The reader looks a word up as a name first, and another class may be called `3`. So zeros are put before it.
        let mut word = id.to_string();
        while names.contains(&word) && word != *name {
            word.insert(0, '0');
        }
        word
    };
    classes.iter().enumerate().map(word).collect()
}
