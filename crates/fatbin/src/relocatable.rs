//! A relocatable ELF file as a list of sections that can be replaced and laid out again.
//!
//! Section numbers never change, so symbols, relocations, groups and sections of types unknown
//! here (`.llvm_addrsig`) stay valid without being parsed.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, U32, U64, pod};

use crate::data::Data;
use crate::error::{Error, Result, malformed};

const FILE_HEADER_LEN: u64 = size_of::<FileHeader64<LE>>() as u64;
const SECTION_HEADER_LEN: u64 = size_of::<SectionHeader64<LE>>() as u64;
/// Keeps a damaged alignment from asking for endless padding.
const MAX_ALIGNMENT: u64 = 1 << 30;

pub(crate) struct Relocatable {
    header: FileHeader64<LE>,
    pub sections: Vec<Section>,
    names: Vec<u8>,
    names_index: usize,
}

pub(crate) struct Section {
    pub header: SectionHeader64<LE>,
    pub data: Data,
}

impl Relocatable {
    pub fn parse(file: &Data) -> Result<Self> {
        let bytes = file.read(0, FILE_HEADER_LEN, "the ELF header")?;
        let header = match FileHeader64::<LE>::parse(&*bytes) {
            Ok(header) if header.is_little_endian() && header.e_type(LE) == elf::ET_REL => *header,
            _ => return Err(Error::Unsupported("not a 64-bit little-endian ELF object".into())),
        };
        let section_headers = |count: u64| -> Result<Vec<SectionHeader64<LE>>> {
            let len = count.saturating_mul(SECTION_HEADER_LEN);
            let bytes = file.read(header.e_shoff(LE), len, "the section table")?;
            Ok(pod::slice_from_all_bytes(&bytes).map(<[_]>::to_vec).unwrap_or_default())
        };
        // Numbers too large for the file header stand in the null section.
        let Some(null) = section_headers(1)?.pop() else { return malformed("no section table") };
        let count = match header.e_shnum(LE) {
            0 => null.sh_size.get(LE),
            count => count.into(),
        };
        let names_index = match header.e_shstrndx(LE) {
            elf::SHN_XINDEX => null.sh_link.get(LE) as usize,
            index => index.0.into(),
        };
        let sections = section_headers(count)?
            .into_iter()
            .map(|header| {
                if header.sh_addralign.get(LE) > MAX_ALIGNMENT {
                    return malformed("a section's alignment is larger than 1 GiB");
                }
                let data = match has_contents(&header) {
                    true => {
                        file.slice(header.sh_offset.get(LE), header.sh_size.get(LE), "a section")?
                    }
                    false => Data::default(),
                };
                Ok(Section { header, data })
            })
            .collect::<Result<Vec<_>>>()?;
        let names = match sections.get(names_index) {
            Some(section) if has_contents(&section.header) => section.data.to_vec()?,
            _ => return malformed("the table of section names is missing"),
        };
        Ok(Self { header, sections, names, names_index })
    }

    pub fn name(&self, section: &Section) -> &[u8] {
        let start = self.names.get(section.header.sh_name.get(LE) as usize..).unwrap_or_default();
        start.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| self.name(section) == name.as_bytes())
    }

    /// Adds a section that tools can read but that the linker leaves out of programs.
    pub fn add_excluded(&mut self, name: &str, data: Data) {
        let header = SectionHeader64 {
            sh_name: U32::new(LE, self.names.len() as u32),
            sh_type: U32::new(LE, elf::SHT_PROGBITS),
            sh_flags: U64::new(LE, elf::SHF_EXCLUDE),
            sh_addr: U64::new(LE, 0),
            sh_offset: U64::new(LE, u64::MAX),
            sh_size: U64::new(LE, 0),
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, 1),
            sh_entsize: U64::new(LE, 0),
        };
        self.names.extend(name.bytes().chain([0]));
        self.sections.push(Section { header, data });
    }

    /// Lays the sections out in their old order and by LLVM's rules, so that the result is the
    /// file that LLVM would have written for these contents.
    pub fn write(mut self) -> Data {
        self.sections[self.names_index].data = Data::from(self.names);
        let mut order: Vec<usize> = (1..self.sections.len()).collect();
        order.sort_by_key(|&index| {
            let section = &self.sections[index];
            (section.header.sh_offset.get(LE), !section.data.is_empty())
        });

        let mut body = Data::from(vec![0; FILE_HEADER_LEN as usize]);
        for index in order {
            let Section { header, data } = &mut self.sections[index];
            body.align(header.sh_addralign.get(LE));
            header.sh_offset.set(LE, body.len());
            if has_contents(header) {
                header.sh_size.set(LE, data.len());
                body.append(data);
            }
        }
        body.align(8);

        let count = self.sections.len() as u64;
        let small_count = u16::try_from(count).ok().filter(|&count| count < elf::SHN_LORESERVE);
        self.header.e_shnum.set(LE, small_count.unwrap_or(0));
        self.sections[0].header.sh_size.set(LE, if small_count.is_some() { 0 } else { count });
        self.header.e_shoff.set(LE, body.len());

        let mut file = Data::from(pod::bytes_of(&self.header).to_vec());
        file.append(&body.after(FILE_HEADER_LEN));
        let table: Vec<_> = self.sections.iter().map(|section| section.header).collect();
        file.append(&Data::from(pod::bytes_of_slice(&table).to_vec()));
        file
    }
}

fn has_contents(header: &SectionHeader64<LE>) -> bool {
    ![elf::SHT_NULL, elf::SHT_NOBITS].contains(&header.sh_type.get(LE))
}
