//! The classes and keypoints of all label files together, matched by name.

use crate::Code;
use crate::dataset::classes::{MAX_CLASSES, warn_of_spellings};
use crate::dataset::report::{Report, quoted};
use crate::dataset::skeleton::{self, MAX_POINTS};
use crate::dataset::{Dataset, Skeleton, source};
use crate::geometry::Keypoint;
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

#[derive(Default)]
pub(super) struct Catalogue {
    classes: Vec<Class>,
    by_name: HashMap<String, usize>,
    points: Vec<String>,
    /// By name, and by how many points of the same skeleton had that name before.
    slots: HashMap<(String, usize), usize>,
    pub sigmas: HashMap<usize, f64>,
    pub mirror: HashMap<usize, usize>,
    pub limbs: BTreeSet<[usize; 2]>,
}

struct Class {
    name: String,
    /// Its id or place among those that a file declares.
    rank: Option<u64>,
    used: bool,
}

impl Catalogue {
    /// The number of the class with this name, for now.
    pub fn class(&mut self, name: &str, rank: Option<u64>) -> Result<usize, Finding> {
        let name = &source::composed(name.trim_matches(source::is_space));
        if let Some(&class) = self.by_name.get(name) {
            return Ok(class);
        }
        if name.is_empty() || self.classes.len() == MAX_CLASSES {
            let message = format!("a class has no name, or there are more than {MAX_CLASSES}");
            return Err(Finding::error(Code::ClassNames, message, "give every class a name"));
        }
        self.by_name.insert(name.to_owned(), self.classes.len());
        self.classes.push(Class { name: name.to_owned(), rank, used: false });
        Ok(self.classes.len() - 1)
    }

    /// Of the ids that share a name, a class keeps the first that an object has.
    pub fn use_id(&mut self, class: usize, id: Option<u64>) {
        let class = &mut self.classes[class];
        if !std::mem::replace(&mut class.used, true) {
            class.rank = id;
        }
    }

    /// Where each point of one skeleton goes among those of all.
    pub fn slots(&mut self, names: &[String]) -> Result<Vec<usize>, Finding> {
        let mut seen: HashMap<&String, usize> = HashMap::new();
        let slot = |name| {
            let key = (String::clone(name), *seen.entry(name).and_modify(|count| *count += 1).or_default());
            if self.points.len() == MAX_POINTS && !self.slots.contains_key(&key) {
                return Err(skeleton::fault(format!("there are more than {MAX_POINTS} keypoints"), "check the list"));
            }
            Ok(*self.slots.entry(key).or_insert_with(|| {
                self.points.push(name.clone());
                self.points.len() - 1
            }))
        };
        names.iter().map(slot).collect()
    }

    /// Names the data set's classes and points. Declared classes come in the order of their ids, and the rest sorted.
    pub fn describe(self, dataset: &mut Dataset, with_ids: bool, place: &Path, report: &mut Report) {
        let mut classes: Vec<(usize, Class)> = self.classes.into_iter().enumerate().collect();
        classes.sort_by(|(_, a), (_, b)| (a.rank.is_none(), a.rank, &a.name).cmp(&(b.rank.is_none(), b.rank, &b.name)));
        let mut numbers = vec![0; classes.len()];
        classes.iter().enumerate().for_each(|(number, (provisional, _))| numbers[*provisional] = number);
        for object in dataset.splits.iter_mut().flat_map(|split| &mut split.items).flat_map(|item| &mut item.objects) {
            object.class = numbers[object.class];
            if !object.keypoints.is_empty() {
                object.keypoints.resize(self.points.len(), Keypoint::default());
            }
        }
        dataset.category_ids = classes.iter().map(|(_, class)| class.rank.filter(|_| with_ids)).collect();
        if let Some([(_, a), (_, b)]) = classes.array_windows().find(|[(_, a), (_, b)]| a.rank == b.rank)
            && dataset.category_ids.take().is_some()
        {
            let message = format!("{} and {} have one id in different files", quoted(&a.name), quoted(&b.name));
            let help = "classes are matched by name; to get the ids back in results, make the files agree";
            report.add(Finding::warning(Code::ClassIds, message, help).in_file(place));
        }
        dataset.classes = classes.into_iter().map(|(_, class)| class.name).collect();
        warn_of_spellings(&dataset.classes, "if they are one, give it one spelling in the labels", place, report);
        if !self.points.is_empty() {
            let mut skeleton = Skeleton { limbs: Vec::from_iter(self.limbs), ..Skeleton::named(self.points) };
            self.sigmas.into_iter().for_each(|(point, sigma)| skeleton.sigmas[point] = sigma);
            if !self.mirror.is_empty() {
                let twin = |point| self.mirror.get(&point).copied().unwrap_or(point);
                skeleton.mirror = Some((0..skeleton.names.len()).map(twin).collect());
            }
            report.check(skeleton.validate().map_err(|finding| finding.in_file(place)));
            dataset.skeleton = Some(skeleton);
        }
    }
}
