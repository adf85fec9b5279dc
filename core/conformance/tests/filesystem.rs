//! The filesystem suite catches planted bugs.

use tenon_abi::{Entry, FileSystem, Reader, Result, Stat, Writer, bail};
use tenon_conformance::{Outcome, Report, check_filesystem};
use tenon_runtime::Files;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    WrongCode,
    TruncatesAtCreate,
    AppendForgets,
    CopiesOnlyTheSize,
    DeletesFullDirectories,
    DecodesNames,
    ListsTenAtMost,
    ReadsFromTheStart,
}

struct Buggy(Box<dyn FileSystem>, Bug);

struct FromTheStart(Box<dyn Reader>);

impl Reader for FromTheStart {
    fn size(&self) -> Result<u64> {
        self.0.size()
    }

    fn read_at(&self, _: u64, buffer: &mut [u8]) -> Result<usize> {
        self.0.read_at(0, buffer)
    }
}

impl FileSystem for Buggy {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        match (self.0.open(uri), self.1) {
            (Err(error), Bug::WrongCode) => bail!(Unknown, "{error}"),
            (Ok(reader), Bug::ReadsFromTheStart) => Ok(Box::new(FromTheStart(reader))),
            (outcome, _) => outcome,
        }
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.0.stat(uri)
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let limit = if self.1 == Bug::ListsTenAtMost { 10 } else { usize::MAX };
        Ok(self.0.list(uri)?.into_iter().take(limit).collect())
    }

    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn create(&self, uri: &str) -> Result<Box<dyn Writer>> {
        match self.1 {
            Bug::TruncatesAtCreate => self.0.write(uri, b"").and_then(|()| self.0.create(uri)),
            Bug::DecodesNames => self.0.create(&uri.replace("%20", " ")),
            _ => self.0.create(uri),
        }
    }

    fn append(&self, uri: &str) -> Result<Box<dyn Writer>> {
        if self.1 == Bug::AppendForgets { self.0.create(uri) } else { self.0.append(uri) }
    }

    fn delete_dir(&self, uri: &str) -> Result<()> {
        if self.1 == Bug::DeletesFullDirectories {
            self.0.delete_tree(uri)
        } else {
            self.0.delete_dir(uri)
        }
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        match self.1 {
            Bug::CopiesOnlyTheSize => self.0.write(to, &vec![0; self.0.map(from)?.len()]),
            _ => self.0.copy(from, to),
        }
    }

    fn delete_tree(&self, uri: &str) -> Result<()> {
        self.0.delete_tree(uri)
    }
}

#[test]
fn each_planted_bug_fails_the_check_that_is_meant_for_it() {
    let cases = [
        (Bug::WrongCode, "open: an absent path"),
        (Bug::TruncatesAtCreate, "a writer that is dropped leaves the old file"),
        (Bug::AppendForgets, "append: a file"),
        (Bug::CopiesOnlyTheSize, "copy to: a file"),
        (Bug::DeletesFullDirectories, "delete_dir: a full directory"),
        (Bug::DecodesNames, "odd names round-trip"),
        (Bug::ListsTenAtMost, "a long listing"),
        (Bug::ReadsFromTheStart, "reads at any offset"),
    ];
    for (bug, check) in cases {
        let (files, mut report) = (Files::default(), Report::default());
        files.mount("ram", "buggy", Buggy(Box::new(tenon_ram::filesystem()), bug)).unwrap();
        check_filesystem(&files, "ram://root", &mut report);
        let outcome = |check| {
            &report.findings().iter().find(|found| found.check.starts_with(check)).unwrap().outcome
        };
        assert!(matches!(outcome(check), Outcome::Failed(_)), "{bug:?}: {report}");
        assert_eq!(*outcome("stat: a file"), Outcome::Passed, "{bug:?}");
        assert!(matches!(outcome("create_dir: an absent path"), Outcome::NotSupported(_)));
    }
}
