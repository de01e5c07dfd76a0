//! Files of a model on the Hugging Face Hub, kept in the cache that the hub's own tools use.

use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use plumbline_findings::files::AtomicFile;
use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

/// The largest backbone that we build has about 100 MB.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// Told the bytes that have arrived, and the file's size if the hub states it.
pub type OnProgress<'a> = &'a mut dyn FnMut(u64, Option<u64>);

/// A model at one commit.
pub struct Repository {
    /// Such as `timm/resnet18.a1_in1k`.
    pub name: String,
    pub commit: String,
    /// The model's folder in the cache.
    folder: PathBuf,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache() -> PathBuf {
    let caches =
        || variable("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), Into::into);
    let home = || variable("HF_HOME").map_or_else(|| caches().join("huggingface"), Into::into);
    variable("HF_HUB_CACHE").map_or_else(|| home().join("hub"), Into::into)
}

/// Whether `word` is safe as one part of an address and of a path.
fn is_plain(word: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    !word.is_empty() && !word.starts_with('.') && word.chars().all(allowed)
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Splits `OWNER/NAME` or `OWNER/NAME@REVISION`. `None` if the text has another form.
pub fn parse_name(text: &str) -> Option<(&str, Option<&str>)> {
    let (name, revision) = text.split_once('@').map_or((text, None), |(name, revision)| (name, Some(revision)));
    let (owner, model) = name.split_once('/')?;
    (is_plain(owner) && is_plain(model) && revision.is_none_or(is_plain)).then_some((name, revision))
}

impl Repository {
    /// `revision` is a commit, a branch or a tag. The hub is asked only if the cache does not know its commit.
    pub fn open(name: &str, revision: &str) -> Result<Self> {
        let folder = cache().join(format!("models--{}", name.replace('/', "--")));
        let mut repository = Self { name: name.to_owned(), commit: revision.to_owned(), folder };
        if is_commit(revision) {
            return Ok(repository);
        }
        let reference = repository.folder.join("refs").join(revision);
        if let Some(commit) = std::fs::read_to_string(&reference).ok().filter(|commit| is_commit(commit.trim())) {
            return Ok(Self { commit: commit.trim().to_owned(), ..repository });
        }
        let commit = repository.ask_for_commit().map_err(|cause| {
            let help = format!(
                "check the name; or fetch config.json and model.safetensors from {} on another machine, put them in a \
                 folder, and give that folder as --model.backbone",
                repository.url("")
            );
            Finding::error(Code::Download, format!("cannot find `{name}` on the hub: {cause}"), help)
        })?;
        files::create_folder(&repository.folder.join("refs"))?;
        files::write_atomically(&reference, commit.as_bytes())?;
        repository.commit = commit;
        Ok(repository)
    }

    /// The file's path in the cache. It is downloaded if it is not there yet.
    pub fn get(&self, file: &str, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        let snapshot = self.folder.join("snapshots").join(&self.commit);
        let path = snapshot.join(file);
        if path.is_file() {
            return Ok(path);
        }
        files::create_folder(&snapshot)?;
        // The ranks of a job all want the same file, so one downloads it while the others wait.
        let lock = File::open(&snapshot).map_err(|cause| Error::io("open the folder", &snapshot, cause))?;
        let _ = lock.lock();
        if !path.is_file() {
            self.download(file, &path, on_progress).map_err(|cause| {
                let help = format!("fetch {} on another machine, and save it as {}", self.url(file), path.display());
                Finding::error(Code::Download, format!("cannot download {file} of `{}`: {cause}", self.name), help)
            })?;
        }
        Ok(path)
    }

    fn url(&self, file: &str) -> String {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        format!("{}/{}/resolve/{}/{file}", endpoint.trim_end_matches('/'), self.name, self.commit)
    }

    fn ask_for_commit(&self) -> io::Result<String> {
        let response = request("HEAD", &self.url("config.json"))?;
        let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
        commit
            .filter(|commit| is_commit(commit))
            .map(str::to_owned)
            .ok_or_else(|| io::Error::other("it names no commit"))
    }

    fn download(&self, file: &str, path: &std::path::Path, on_progress: OnProgress<'_>) -> io::Result<()> {
        let body = request("GET", &self.url(file))?.into_body();
        let (size, mut done) = (body.content_length(), 0);
        let mut reader = body.into_with_config().limit(MAX_FILE_BYTES).reader();
        let (mut target, mut chunk) = (AtomicFile::create(path)?, vec![0; 1 << 16]);
        loop {
            let length = reader.read(&mut chunk)?;
            if length == 0 {
                return target.commit();
            }
            target.write_all(&chunk[..length])?;
            done += length as u64;
            on_progress(done, size);
        }
    }
}

fn request(method: &str, url: &str) -> io::Result<ureq::http::Response<ureq::Body>> {
    if variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase())) {
        return Err(io::Error::other("HF_HUB_OFFLINE is set"));
    }
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the other provider takes minutes to build"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(300)))
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        // The token goes to the hub, but not to the file servers to which it redirects.
        .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
        .build()
        .new_agent();
    let mut request = ureq::http::Request::builder().method(method).uri(url);
    if let Some(token) = variable("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    agent.run(request.body(()).map_err(io::Error::other)?).map_err(ureq::Error::into_io)
}

#[cfg(test)]
mod tests {
    use super::parse_name;

    #[test]
    fn a_name_cannot_leave_the_cache() {
        assert_eq!(parse_name("timm/resnet18.a1_in1k"), Some(("timm/resnet18.a1_in1k", None)));
        assert_eq!(parse_name("a/b@v1.0"), Some(("a/b", Some("v1.0"))));
        for text in ["resnet18", "../b", "a/..", "a/b/c", "/a", "a/b@../c", "a/b?x", "a/b@"] {
            assert_eq!(parse_name(text), None, "{text}");
        }
    }
}
