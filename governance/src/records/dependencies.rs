//! What the manifests and lock files of several ecosystems say a project depends on.

use crate::text::{file_name, pattern};
use serde_json::Value;
use std::collections::BTreeSet;

/// A manifest as one tree of values, whether it was TOML or JSON.
pub fn structure(path: &str, text: &str) -> Option<Value> {
    if path.ends_with(".json") || path.ends_with("Pipfile.lock") {
        serde_json::from_str(text).ok()
    } else {
        toml::from_str(text).ok()
    }
}

pub fn is_manifest(path: &str) -> bool {
    const NAMES: &str = "Cargo.toml Cargo.lock pyproject.toml poetry.lock uv.lock pdm.lock pylock.toml pixi.toml Pipfile \
        Pipfile.lock setup.py setup.cfg environment.yml environment.yaml package.json package-lock.json yarn.lock \
        pnpm-lock.yaml go.mod go.sum Gemfile Gemfile.lock";
    let listing = path.contains("requirements") || path.contains("constraints");
    (listing && (path.ends_with(".txt") || path.ends_with(".in")))
        || NAMES.split(' ').any(|name| name == file_name(path))
}

/// Package indexes treat letter case, `-`, `_` and `.` alike.
pub fn canonical(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// The package that a requirement such as `name[extra]>=1` or `@scope/name@^2` asks for.
pub fn required_name(requirement: &str) -> Option<&str> {
    let requirement = requirement.rsplit("::").next().unwrap_or(requirement);
    pattern!(r"^@?[A-Za-z0-9][A-Za-z0-9._/-]*").find(requirement.trim()).map(|name| name.as_str())
}

/// The names, as written, of everything that a manifest or lock file depends on.
pub fn named_in(path: &str, text: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    match structure(path, text) {
        Some(tree) => collect(&tree, false, &mut names),
        None => {
            for line in text.lines() {
                let line = line.trim_start_matches([' ', '\t', '-', '"', '\'', '/']).trim_start_matches("require ");
                let code = if line.starts_with('#') { "" } else { line.split(" #").next().unwrap_or(line) };
                let lists = ["requires", "requirements", "dependencies", "gem ", "#egg="];
                let lists_names = lists.iter().any(|word| code.contains(word));
                let pieces = code.split(['"', '\'', '=', ',', '[']).take(if lists_names { usize::MAX } else { 1 });
                names.extend(pieces.filter_map(required_name).map(str::to_owned));
            }
        }
    }
    names
}

/// `listed` says that the keys or items of `value` are dependencies.
fn collect(value: &Value, listed: bool, names: &mut BTreeSet<String>) {
    match value {
        Value::String(requirement) if listed => names.extend(required_name(requirement).map(str::to_owned)),
        Value::Array(items) => {
            for item in items {
                // The rows of a lock file.
                names.extend(item["name"].as_str().filter(|_| listed).map(str::to_owned));
                collect(item, listed && item.is_string(), names);
            }
        }
        Value::Object(table) => {
            for (key, item) in table {
                if listed && !item.is_array() {
                    let renamed = item["package"].as_str().or(item.as_str().and_then(|spec| spec.strip_prefix("npm:")));
                    let name = key.rsplit("node_modules/").next().unwrap_or(key);
                    names
                        .extend([Some(name), renamed.and_then(required_name)].into_iter().flatten().map(str::to_owned));
                }
                let lower = key.to_lowercase();
                let lists = lower.contains("dependenc")
                    || ["requires", "packages", "dev-packages", "default", "develop"].contains(&&*lower)
                    || (item.is_array() && (listed || key == "package"));
                collect(item, lists && !item.is_string(), names);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::{canonical, named_in};

    fn depends(path: &str, text: &str) -> bool {
        named_in(path, text).iter().any(|name| canonical(name) == "acme-net")
    }

    #[test]
    fn a_dependency_is_found_in_each_ecosystem() {
        for (path, text) in [
            ("Cargo.toml", "[target.'cfg(unix)'.dev-dependencies]\nnet = { package = 'acme_net', version = '1' }"),
            ("Cargo.lock", "[[package]]\nname = 'acme-net'"),
            ("pyproject.toml", "[project.optional-dependencies]\nfast = ['Acme.Net[gpu]>=8']"),
            ("pyproject.toml", "[tool.poetry.dependencies]\nacme-net = '^8'"),
            ("requirements-dev.txt", "numpy\nacme_net==8  # fast"),
            ("setup.py", "setup(install_requires=['numpy', 'acme-net>=8'])"),
            ("environment.yml", "dependencies:\n  - conda-forge::acme-net=8"),
            ("environment.yml", "dependencies: [acme-net, numpy]"),
            ("pyproject.toml", "[not TOML\ndependencies = ['numpy', 'acme-net']"),
            ("package.json", r#"{"devDependencies": {"net": "npm:acme-net@8"}}"#),
            ("package-lock.json", r#"{"packages": {"node_modules/a/node_modules/acme-net": {}}}"#),
            ("yarn.lock", "\"acme-net@^8\":\n  version \"8.0.0\""),
        ] {
            assert!(depends(path, text), "{path}: {text}");
        }
    }

    #[test]
    fn a_name_in_prose_is_no_dependency() {
        assert!(!depends("pyproject.toml", "[project]\ndescription = 'acme-net, but faster'\nkeywords = ['acme-net']"));
        assert!(!depends("requirements.txt", "# acme-net\nnumpy  # not acme-net\nacme-network"));
    }
}
