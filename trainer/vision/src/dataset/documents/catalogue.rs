//! The classes and keypoints of all label files together, matched by name.

use crate::Code;
use crate::dataset::classes::{Classes, MAX_CLASSES, warn_of_spellings};
use crate::dataset::config::Config;
use crate::dataset::report::{Report, quoted};
use crate::dataset::skeleton::{self, MAX_POINTS};
use crate::dataset::text::declared_skeleton;
use crate::dataset::{Dataset, Skeleton, source};
use crate::geometry::Keypoint;
use crate::merge;
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

#[derive(Default)]
pub(super) struct Catalogue {
    classes: Vec<Class>,
    by_name: HashMap<String, usize>,
    /// Where the classes that label files declare start, after those of a YAML file.
    first_rank: u64,
    points: Vec<String>,
    /// The index of each point, by its name and by how often that name came before it in the same skeleton.
    slots: HashMap<(String, usize), usize>,
    /// Whether a file has listed points in an order of its own.
    has_ordered_points: bool,
    pub sigmas: HashMap<usize, f64>,
    pub mirror: HashMap<usize, usize>,
    pub limbs: BTreeSet<[usize; 2]>,
}

struct Class {
    name: String,
    /// Its id or place among those that a file declares.
    rank: Option<u64>,
    used: bool,
    /// Whether it labels the box around another class's skeleton.
    is_box_label: bool,
}

impl Catalogue {
    /// Enters the classes and keypoints that a YAML file names, in its order.
    pub fn declare(&mut self, config: &Config, report: &mut Report) -> Result<(), Finding> {
        if config.get("names").is_some() {
            for (rank, name) in (0..).zip(Classes::from_config(config, report)?.unwrap_or_default().names) {
                self.class(&name, Some(rank))?;
            }
            self.first_rank = self.classes.len() as u64;
        }
        if let Some(skeleton) = declared_skeleton(config)? {
            self.slots(&skeleton.names)?;
            self.sigmas.extend(skeleton.sigmas.into_iter().enumerate());
            self.mirror.extend(skeleton.mirror.into_iter().flatten().enumerate());
            self.limbs.extend(skeleton.limbs);
        }
        Ok(())
    }

    /// The number of the class with this name. [`Catalogue::describe`] numbers the classes anew.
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
        let rank = rank.map(|rank| rank.saturating_add(self.first_rank));
        self.classes.push(Class { name: name.to_owned(), rank, used: false, is_box_label: false });
        Ok(self.classes.len() - 1)
    }

    /// If several category ids have the class's name, the class keeps the first id that an object uses.
    pub fn use_id(&mut self, class: usize, id: Option<u64>) {
        let class = &mut self.classes[class];
        if !std::mem::replace(&mut class.used, true) {
            class.rank = id;
        }
    }

    /// The class is left out unless it also has objects of its own.
    pub fn mark_as_box_label(&mut self, class: usize) {
        self.classes[class].is_box_label = true;
    }

    /// The place among all points of one that was drawn on its own.
    pub fn slot_of_point(&mut self, name: &str) -> Result<usize, Finding> {
        Ok(self.find_slots(&[source::composed(name.trim_matches(source::is_space))])?[0])
    }

    /// The place among all points of each point of one skeleton.
    pub fn slots(&mut self, names: &[String]) -> Result<Vec<usize>, Finding> {
        self.has_ordered_points |= !names.is_empty();
        self.find_slots(names)
    }

    fn find_slots(&mut self, names: &[String]) -> Result<Vec<usize>, Finding> {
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
        let mut numbers = vec![0; classes.len()];
        let objects = dataset.splits.iter().flat_map(|split| &split.items).flat_map(|item| &item.objects);
        objects.for_each(|object| classes[object.class].1.is_box_label = false);
        classes.retain(|(_, class)| !class.is_box_label);
        classes.sort_by(|(_, a), (_, b)| (a.rank.is_none(), a.rank, &a.name).cmp(&(b.rank.is_none(), b.rank, &b.name)));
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
                let mirrored = |point| self.mirror.get(&point).copied().unwrap_or(point);
                skeleton.mirror = Some((0..skeleton.names.len()).map(mirrored).collect());
            }
            let is_valid = report.check(skeleton.validate().map_err(|finding| finding.in_file(place))).is_some();
            let mut sorted = Vec::from_iter(0..skeleton.names.len());
            sorted.sort_by_cached_key(|&point| sort_key(&skeleton.names[point]));
            dataset.skeleton = Some(skeleton);
            // The order in which points were drawn would change from one export to the next.
            if is_valid && !self.has_ordered_points {
                merge::reorder_keypoints(dataset, &sorted);
            }
        }
    }
}

/// Puts `point_2` before `point_10`.
fn sort_key(name: &str) -> (String, usize, String) {
    (name.trim_end_matches(|character: char| character.is_ascii_digit()).to_owned(), name.len(), name.to_owned())
}
