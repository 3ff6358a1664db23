//! Adds and removes the sections of a relocatable file, and lays it out.

use object::elf::{self, SectionFlags, SectionHeader64, SectionType};
use object::{LittleEndian as LE, U32, U64, pod};

use super::{Elf, FILE_HEADER_LEN, MAGIC, SECTION_HEADER_LEN, Section, Symbols, has_contents};
use crate::data::Data;
use crate::error::{Error, Result, malformed};

/// A GNU property: its type, and the bits to set.
type Property = Option<(u32, u32)>;

/// The first field of a triple, then `e_machine`, `e_flags` and control-flow protection. A linker
/// turns that protection off for a whole program if one object does not claim it.
const ARCHITECTURES: [(&str, elf::Machine, u32, Property); 5] = [
    ("x86_64", elf::EM_X86_64, 0, Some((0xc000_0002, 3))),
    ("aarch64", elf::EM_AARCH64, 0, Some((0xc000_0000, 7))),
    ("powerpc64le", elf::EM_PPC64, 2, None),
    ("riscv64", elf::EM_RISCV, 5, None),
    ("loongarch64", elf::EM_LOONGARCH, 0x43, None),
];

impl Elf {
    /// An object with no code, which asks for no executable stack.
    pub fn empty(triple: &str) -> Result<Self> {
        let known = ARCHITECTURES.iter().find(|(name, ..)| triple.split('-').next() == Some(name));
        let &(_, machine, flags, property) = known
            .ok_or_else(|| Error::Unsupported(format!("objects for {triple} cannot be written")))?;
        let mut bytes = [MAGIC, &[2, 1, 1]].concat();
        bytes.resize(FILE_HEADER_LEN as usize, 0);
        let Ok((&header, _)) = pod::from_bytes(&bytes) else { return malformed("no ELF header") };
        let mut elf = Self::with_header(header);
        elf.header.e_type.set(LE, elf::ET_REL);
        elf.header.e_machine.set(LE, machine);
        elf.header.e_version.set(LE, 1);
        elf.header.e_flags.set(LE, elf::FileFlags(flags));
        elf.header.e_ehsize.set(LE, FILE_HEADER_LEN as u16);
        elf.header.e_shentsize.set(LE, SECTION_HEADER_LEN as u16);

        let none = SectionFlags(0);
        elf.add(".note.GNU-stack", elf::SHT_PROGBITS, none, 1, Data::default());
        if let Some((kind, bits)) = property {
            let words = [4, 16, 5, u32::from_le_bytes(*b"GNU\0"), kind, 4, bits, 0];
            let note = words.map(u32::to_le_bytes).concat();
            elf.add(".note.gnu.property", elf::SHT_NOTE, elf::SHF_ALLOC, 8, note.into());
        }
        Ok(elf)
    }

    /// An object with no sections but that of their names.
    pub fn with_header(header: elf::FileHeader64<LE>) -> Self {
        let mut elf = Self { header, sections: Vec::new(), names: Vec::new(), names_index: 1 };
        elf.add("", elf::SHT_NULL, SectionFlags(0), 0, Data::default());
        elf.sections[0].header.sh_offset.set(LE, 0);
        elf.add(".strtab", elf::SHT_STRTAB, SectionFlags(0), 1, Data::default());
        elf
    }

    /// Adds a section at the end, and returns its number.
    pub fn add(
        &mut self,
        name: impl AsRef<[u8]>,
        kind: SectionType,
        flags: SectionFlags,
        alignment: u64,
        data: Data,
    ) -> usize {
        let header = SectionHeader64 {
            sh_name: U32::new(LE, self.names.len() as u32),
            sh_type: U32::new(LE, kind),
            sh_flags: U64::new(LE, flags),
            sh_addr: U64::new(LE, 0),
            sh_offset: U64::new(LE, u64::MAX),
            sh_size: U64::new(LE, 0),
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, alignment),
            sh_entsize: U64::new(LE, 0),
        };
        self.names.extend(name.as_ref().iter().chain(&[0]));
        self.sections.push(Section { header, data });
        self.sections.len() - 1
    }

    /// Gives the section of this name new contents, adding it if need be, and returns its number.
    pub fn set(&mut self, name: &str, flags: SectionFlags, alignment: u64, data: Data) -> usize {
        let Some(index) = self.position(name) else {
            return self.add(name, elf::SHT_PROGBITS, flags, alignment, data);
        };
        self.sections[index].data = data;
        self.sections[index].header.sh_addralign.set(LE, alignment);
        index
    }

    /// Removes the sections whose names are `unwanted`, and renumbers what refers to the others.
    pub fn remove(&mut self, unwanted: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut count = 0;
        let numbers: Vec<Option<u32>> = (self.sections.iter().enumerate())
            .map(|(index, section)| {
                let stays =
                    index == 0 || index == self.names_index || !unwanted(self.name(section));
                count += u32::from(stays);
                stays.then(|| count - 1)
            })
            .collect();
        if count as usize == numbers.len() {
            return Ok(());
        }
        let renumbered = |old: u32| numbers.get(old as usize).copied().flatten();
        if self.of_type(elf::SHT_SYMTAB).next().is_some() {
            let mut symbols = Symbols::of(self)?;
            symbols.renumber_sections(renumbered);
            symbols.store(self)?;
        }
        let mut kept = numbers.iter();
        self.sections.retain(|_| kept.next().is_some_and(Option::is_some));
        for section in &mut self.sections[1..] {
            let header = &mut section.header;
            header.sh_link.set(LE, renumbered(header.sh_link.get(LE)).unwrap_or(0));
            let kind = header.sh_type.get(LE);
            if [elf::SHT_REL, elf::SHT_RELA].contains(&kind)
                || header.sh_flags.get(LE).0 & elf::SHF_INFO_LINK.0 != 0
            {
                header.sh_info.set(LE, renumbered(header.sh_info.get(LE)).unwrap_or(0));
            }
            if kind == elf::SHT_GROUP {
                let mut words: Vec<U32<LE>> = section.table()?;
                let members = words.split_off(words.len().min(1));
                let members = members.iter().filter_map(|member| renumbered(member.get(LE)));
                words.extend(members.map(|member| U32::new(LE, member)));
                section.set_table(&words);
            }
        }
        self.names_index = renumbered(self.names_index as u32).unwrap_or(0) as usize;
        Ok(())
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

        let small = |number: usize| u16::try_from(number).ok().filter(|&n| n < elf::SHN_LORESERVE);
        let (count, names) = (self.sections.len(), self.names_index);
        let null = &mut self.sections[0].header;
        self.header.e_shnum.set(LE, small(count).unwrap_or(0));
        null.sh_size.set(LE, small(count).map_or(count as u64, |_| 0));
        self.header.e_shstrndx.set(LE, elf::SymbolSection::new(names as u32));
        null.sh_link.set(LE, small(names).map_or(names as u32, |_| 0));
        self.header.e_shoff.set(LE, body.len());

        let mut file = Data::from(pod::bytes_of(&self.header).to_vec());
        file.append(&body.after(FILE_HEADER_LEN));
        let table: Vec<_> = self.sections.iter().map(|section| section.header).collect();
        file.append(&Data::from(pod::bytes_of_slice(&table).to_vec()));
        file
    }
}
