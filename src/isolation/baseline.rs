//! The private tree as it was at a worker's snapshot, and putting it back after each run.
//!
//! Files keep their inodes, so descriptors and mappings from before the snapshot stay valid. Only what a run has
//! marked is looked at.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use libc::{AT_FDCWD, stat};

use super::folder::Folder;
use super::host::{self, Result};
use super::inode::{ATTRIBUTES_SET, BEYOND_UNDO, CONTENTS_CHANGED, FLAGS, Inode, KEPT, MAPPED, SET_ASIDE, UNSET};
use super::records::Subject;
use super::{ipc, mirrors, names, resolve};

struct Node {
    /// For the kernel.
    path: Vec<u8>,
    status: stat,
    /// None for the top, and for a file that only a descriptor holds.
    parent: Option<usize>,
    children: BTreeMap<Vec<u8>, usize>,
    /// While the tree is put back: whether the run has left this file at its path.
    is_in_place: bool,
}

pub struct Baseline {
    folder: &'static Folder,
    /// A directory comes before what it holds.
    nodes: Vec<Node>,
    working_directory: Option<Vec<u8>>,
    ports_shown: u32,
    files_made: u32,
    has_mapped_files: bool,
}

impl Baseline {
    pub(super) fn take(folder: &'static Folder) -> Result<Baseline> {
        let mut baseline = Baseline {
            folder,
            nodes: Vec::new(),
            working_directory: host::working_directory().ok(),
            ports_shown: folder.shared.ports_shown.load(Relaxed),
            files_made: folder.shared.files_made.load(Relaxed),
            has_mapped_files: false,
        };
        baseline.add(None, folder.files.clone(), host::status(&folder.files)?);
        let mut index = 0;
        while let Some(node) = baseline.nodes.get(index) {
            let directory = node.path.clone();
            for entry in if host::is_directory(&node.status) { host::list(&directory)? } else { Vec::new() } {
                let path = host::join(&directory, &entry.name);
                baseline.add(Some(index), path.clone(), host::status(&path)?);
            }
            index += 1;
        }
        for (fd, _) in host::open_files()? {
            let status = host::status_of(fd)?;
            if status.st_nlink == 0 && Inode::of(&status).words(folder).is_some() {
                baseline.add(None, host::descriptor_path(fd), status);
            }
        }
        for node in &baseline.nodes {
            let inode = Inode::of(&node.status);
            if host::file_type(&node.status) == libc::S_IFREG && !inode.has(folder, KEPT) {
                let backup = host::open(&baseline.backup_path(node), libc::O_WRONLY | libc::O_CREAT)?;
                host::copy_contents(&host::open(&node.path, libc::O_RDONLY)?, &backup, &node.status)?;
            }
            inode.mark(folder, KEPT).words[FLAGS].fetch_and(!(CONTENTS_CHANGED | BEYOND_UNDO), Relaxed);
            baseline.has_mapped_files |= inode.has(folder, MAPPED);
        }
        folder.records.commit();
        Ok(baseline)
    }

    fn add(&mut self, parent: Option<usize>, path: Vec<u8>, status: stat) -> usize {
        let index = self.nodes.len();
        parent.inspect(|&parent| _ = self.nodes[parent].children.insert(host::split(&path).1.into(), index));
        self.nodes.push(Node { path, status, parent, children: BTreeMap::new(), is_in_place: true });
        index
    }

    fn backup_path(&self, node: &Node) -> Vec<u8> {
        host::join(&self.folder.path, format!("contents-{}-{}", node.status.st_dev, node.status.st_ino).as_bytes())
    }

    /// Whether the run so far has changed anything that [`Baseline::restore`] would put back.
    #[inline]
    pub fn has_changed(&self) -> bool {
        self.has_mapped_files || self.folder.records.has_uncommitted()
    }

    /// Only once the run's other processes have ended.
    pub fn restore(&mut self) -> Result<()> {
        let (folder, known) = (self.folder, self.nodes.len());
        let mut index = 0;
        while index < self.nodes.len() {
            self.remove_additions(index)?;
            index += 1;
        }
        self.nodes.iter().filter(|node| !node.is_in_place).try_for_each(|node| self.bring_back(node))?;
        // A directory's mode may forbid reaching what it holds.
        self.nodes.iter().rev().try_for_each(|node| self.restore_file(node))?;
        if folder.records.is_of_run(Subject::WorkingDirectory.key()) {
            host::change_directory(self.working_directory.as_ref().ok_or(libc::ENOENT)?)?;
        }
        if folder.records.is_of_run(Subject::AnyLeftover.key()) {
            ipc::remove_leftovers(&folder.path);
        }
        folder.records.roll_back();
        folder.shared.files_made.store(self.files_made, Relaxed);
        folder.shared.ports_shown.store(self.ports_shown, Relaxed);
        folder.shared.unmeasured.store(0, Relaxed);
        if self.nodes.len() > known {
            self.keep_mirrors(known)?;
        }
        Ok(())
    }

    fn remove_additions(&mut self, index: usize) -> Result<()> {
        let (folder, node) = (self.folder, &self.nodes[index]);
        let (inode, is_in_place) = (Inode::of(&node.status), node.is_in_place || node.parent.is_none());
        let is_changed = is_in_place && host::is_directory(&node.status) && inode.is_changed_in_run(folder);
        let children: Vec<usize> = node.children.values().copied().collect();
        children.into_iter().for_each(|child| self.nodes[child].is_in_place = is_in_place && !is_changed);
        if !is_changed {
            return Ok(());
        }
        let path = self.nodes[index].path.clone();
        if inode.has(folder, ATTRIBUTES_SET) || self.nodes[index].status.st_mode & 0o700 != 0o700 {
            inode.mark(folder, ATTRIBUTES_SET);
            host::set_mode(AT_FDCWD, &path, 0o700)?;
        }
        let directory = host::open(&path, libc::O_DIRECTORY)?;
        for entry in host::entries(&directory)? {
            let (node, inner) = (&self.nodes[index], host::join(&path, &entry.name));
            let (shown, inode) = (&inner[folder.files.len()..], Inode::numbered(node.status.st_dev, entry.inode));
            match node.children.get(&entry.name) {
                Some(&child) if self.nodes[child].status.st_ino == entry.inode => self.nodes[child].is_in_place = true,
                // The next run is likely to need the same mirrors.
                None if resolve::mirror_of(folder, shown) == Some(inode) && !folder.is_claimed(shown) => {
                    inode.mark(folder, 0);
                    let mut status = node.status;
                    (status.st_mode, status.st_ino) = (libc::S_IFDIR | 0o700, entry.inode);
                    self.add(Some(index), inner, status);
                }
                _ => host::visit_tree(directory.0, &entry.name, &mut |directory, name, status| {
                    if Inode::of(status).has(folder, KEPT) {
                        names::set_aside(folder, directory, name, status)?;
                        if host::is_directory(status) {
                            return Ok(());
                        }
                    }
                    host::remove(directory, name, host::is_directory(status))
                })?,
            }
        }
        Ok(())
    }

    fn bring_back(&self, node: &Node) -> Result<()> {
        let place = self.folder.removed_path(node.status.st_ino);
        if host::is_directory(&node.status) {
            host::rename(AT_FDCWD, &place, &node.path)
        } else {
            host::link(AT_FDCWD, &place, &node.path)
        }
    }

    fn restore_file(&self, node: &Node) -> Result<()> {
        let (folder, inode) = (self.folder, Inode::of(&node.status));
        let flags = inode.words(folder).map_or(0, |words| words[FLAGS]);
        let mut sets_attributes = flags & ATTRIBUTES_SET != 0 && inode.is_changed_in_run(folder);
        if flags & BEYOND_UNDO != 0 && flags & KEPT != 0 {
            return Err(libc::ENOTSUP);
        }
        if flags & SET_ASIDE != 0 {
            // A file with several names comes here more than once.
            _ = host::remove(AT_FDCWD, &folder.removed_path(node.status.st_ino), false);
        }
        if flags & (CONTENTS_CHANGED | MAPPED) != 0 && host::file_type(&node.status) == libc::S_IFREG {
            sets_attributes |= node.status.st_mode & 0o6200 != 0o200;
            if sets_attributes {
                host::set_mode(AT_FDCWD, &node.path, 0o600)?;
            }
            let backup = host::open(&self.backup_path(node), libc::O_RDONLY)?;
            host::copy_contents(&backup, &host::open(&node.path, libc::O_WRONLY)?, &node.status)?;
        }
        if sets_attributes { host::set_attributes(&node.path, &node.status) } else { Ok(()) }
    }

    /// Makes the mirrors from `first` on, and the top, a part of what every run starts with.
    fn keep_mirrors(&self, first: usize) -> Result<()> {
        let folder = self.folder;
        for node in self.nodes[first..].iter().chain(&self.nodes[..1]) {
            let (shown, inode) = (&node.path[folder.files.len()..], Inode::of(&node.status));
            if !shown.is_empty() {
                inode.begin(folder, UNSET);
                inode.mark(folder, KEPT);
            }
            mirrors::record(folder, shown, &host::status(&host::join(shown, b"."))?, inode);
        }
        folder.records.commit();
        Ok(())
    }
}
