//! Static libraries, in the GNU format with its thin form, and in BSD's.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::data::Data;
use crate::elf::{self, Elf, Symbols};
use crate::error::{Result, malformed};

/// The first bytes of an archive.
pub const MAGIC: &[u8] = b"!<arch>\n";
/// The first bytes of an archive that only names its members.
pub const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER_LEN: u64 = 60;

/// One file of an archive.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its name. In a thin archive, its path from the archive's folder.
    pub name: PathBuf,
    /// Where its contents start in the archive, and the contents. `None` in a thin archive.
    pub stored: Option<(u64, Data)>,
    /// Where its header starts, by which the index knows it.
    header: u64,
}

impl Member {
    /// The contents, which a thin archive in `folder` leaves in a file of their own.
    pub fn open(&self, folder: &Path) -> Result<Data> {
        match &self.stored {
            Some((_, data)) => Ok(data.clone()),
            None => Ok(Data::open(&folder.join(&self.name))?),
        }
    }
}

/// Whether `data` starts like an archive.
pub fn is_archive(data: &Data) -> bool {
    data.starts_with(MAGIC) || data.starts_with(THIN_MAGIC)
}

/// The members, in order, without the tables of names and symbols.
pub fn read(archive: &Data) -> Result<Vec<Member>> {
    read_with_index(archive).map(|(members, _)| members)
}

/// The archive with new contents for each member. What its index says of a member stays there: only
/// the linker's plugin may be able to tell, as for GCC's LTO objects.
pub fn rewrite(archive: &Data, mut contents: impl FnMut(&Member) -> Result<Data>) -> Result<Data> {
    let (members, index) = read_with_index(archive)?;
    let mut known: HashMap<u64, Vec<Vec<u8>>> = HashMap::new();
    for (header, symbol) in index.headers().zip(index.names()) {
        known.entry(header).or_default().push(symbol.to_vec());
    }
    let describe = |member: &Member| {
        let data = contents(member)?;
        let symbols = known.remove(&member.header).map_or_else(|| defined_symbols(&data), Ok)?;
        Ok((member.name.clone(), data, symbols))
    };
    Ok(assemble(members.iter().map(describe).collect::<Result<_>>()?))
}

/// The table of symbols, whose numbers have `width` bytes.
struct Index {
    table: Vec<u8>,
    width: usize,
}

impl Index {
    /// For each symbol, the offset of its member's header.
    fn headers(&self) -> impl ExactSizeIterator<Item = u64> {
        let mut numbers = (self.table.chunks_exact(self.width))
            .map(|bytes| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
        let count = numbers.next().unwrap_or(0);
        numbers.take(count as usize)
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        let names = self.table.get((self.headers().len() + 1) * self.width..);
        names.unwrap_or_default().split(|&byte| byte == 0)
    }
}

fn read_with_index(archive: &Data) -> Result<(Vec<Member>, Index)> {
    if !is_archive(archive) {
        return malformed("not an archive");
    }
    let is_thin = archive.starts_with(THIN_MAGIC);
    let number = |field: &[u8]| std::str::from_utf8(field).ok()?.trim().parse::<u64>().ok();
    let mut members = Vec::new();
    let mut long_names = Vec::new();
    let mut index = Index { table: Vec::new(), width: 4 };
    let mut position = MAGIC.len() as u64;
    while position < archive.len() {
        let header = archive.read(position, HEADER_LEN, "a member's header")?;
        let Some(mut len) = number(&header[48..58]).filter(|_| header.ends_with(b"`\n")) else {
            return malformed(format!("the member's header at offset {position} is damaged"));
        };
        let start = position;
        position += HEADER_LEN;
        let field = header[..16].trim_ascii_end();
        let name = match field {
            b"/" | b"/SYM64/" | b"//" => {
                let table = archive.read(position, len, "a table of the archive")?;
                match field {
                    b"//" => long_names = table,
                    _ => index = Index { table, width: if field == b"/" { 4 } else { 8 } },
                }
                position = (position + len).next_multiple_of(2);
                continue;
            }
            [b'/', offset @ ..] => {
                let rest = number(offset).and_then(|offset| long_names.get(offset as usize..));
                let Some(rest) = rest else { return malformed("a member's name is missing") };
                rest.split(|&byte| byte == b'\n').next().unwrap_or_default().to_vec()
            }
            [b'#', b'1', b'/', name_len @ ..] => {
                let name_len = number(name_len).unwrap_or(0).min(len);
                let name = archive.read(position, name_len, "a member's name")?;
                (position, len) = (position + name_len, len - name_len);
                name.into_iter().take_while(|&byte| byte != 0).collect()
            }
            _ => field.to_vec(),
        };
        let name = PathBuf::from(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(&name)));
        let mut stored = None;
        if !is_thin {
            stored = Some((
                position,
                archive.slice(position, len, &format!("member {}", name.display()))?,
            ));
            position = (position + len).next_multiple_of(2);
        }
        if !name.as_os_str().as_bytes().starts_with(b"__.SYMDEF") {
            members.push(Member { name, stored, header: start });
        }
    }
    if index.headers().any(|header| header >= archive.len()) {
        return malformed("the archive's index names a member past the end: it is truncated");
    }
    Ok((members, index))
}

/// An archive of named contents, with an index of the symbols of those that are ELF or bitcode.
pub fn write(members: &[(PathBuf, Data)]) -> Result<Data> {
    let describe =
        |(name, data): &(PathBuf, Data)| Ok((name.clone(), data.clone(), defined_symbols(data)?));
    Ok(assemble(members.iter().map(describe).collect::<Result<_>>()?))
}

/// From each member's name, contents and symbols.
fn assemble(members: Vec<(PathBuf, Data, Vec<Vec<u8>>)>) -> Data {
    let mut long_names = Vec::new();
    let mut body = Data::default();
    let mut index: Vec<(u64, Vec<u8>)> = Vec::new();
    for (name, data, symbols) in members {
        let name = name.file_name().unwrap_or_default().as_bytes();
        let mut field = [name, b"/"].concat();
        if field.len() > 16 {
            field = format!("/{}", long_names.len()).into_bytes();
            long_names.extend([name, b"/\n"].concat());
        }
        index.extend(symbols.into_iter().map(|symbol| (body.len(), symbol)));
        append_member(&mut body, &field, &data);
    }
    let mut names = Data::default();
    if !long_names.is_empty() {
        append_member(&mut names, b"//", &long_names.into());
    }
    let mut archive = Data::from(MAGIC.to_vec());
    if !index.is_empty() {
        let (field, width) = if body.len() >> 31 == 0 { ("/", 4) } else { ("/SYM64/", 8) };
        let symbols: Vec<u8> =
            index.iter().flat_map(|(_, name)| name.iter().copied().chain([0])).collect();
        let table_len = ((index.len() + 1) * width + symbols.len()).next_multiple_of(2) as u64;
        let start = archive.len() + HEADER_LEN + table_len + names.len();
        let numbers =
            [index.len() as u64].into_iter().chain(index.iter().map(|(offset, _)| start + offset));
        let mut table: Vec<u8> =
            numbers.flat_map(|number| number.to_be_bytes()[8 - width..].to_vec()).collect();
        table.extend(symbols);
        table.resize(table_len as usize, 0);
        append_member(&mut archive, field.as_bytes(), &table.into());
    }
    archive.append(&names);
    archive.append(&body);
    archive
}

fn append_member(archive: &mut Data, name_field: &[u8], data: &Data) {
    let mut header = name_field.to_vec();
    header.resize(16, b' ');
    header.extend(format!("{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 644, data.len()).bytes());
    archive.append(&header.into());
    archive.append(data);
    if data.len() % 2 == 1 {
        archive.append(&vec![b'\n'].into());
    }
}

fn defined_symbols(member: &Data) -> Result<Vec<Vec<u8>>> {
    if member.starts_with(crate::bitcode::MAGIC) {
        let bitcode = member.to_vec()?;
        let symbols = crate::bitcode::symbols(&bitcode)?.into_iter();
        let exported = symbols.filter(|symbol| symbol.is_defined && !symbol.is_local);
        return Ok(exported.map(|symbol| symbol.name.to_vec()).collect());
    }
    if !member.starts_with(elf::MAGIC) {
        return Ok(Vec::new());
    }
    let symbols = Symbols::of(&Elf::parse(member)?)?;
    let exported =
        symbols.rows.iter().filter(|symbol| !symbol.is_local() && !symbol.is_undefined());
    Ok(exported.map(|symbol| symbols.name(symbol).to_vec()).collect())
}
