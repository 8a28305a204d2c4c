//! Tiny wheels.

use super::archive::deflated_zip_of;

const PURE_TAG: &str = "py3-none-any";

/// The description of a wheel, which [`Wheel::build`] turns into a file.
pub(crate) struct Wheel {
    /// The project's name, as indexes normalise it.
    pub name: String,
    version: String,
    tag: String,
    /// The lines of `METADATA` after the name and version.
    fields: Vec<String>,
    commands: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
}

/// A wheel with one module, `NAME.py`, which has a `version` and a `main` that prints it.
pub(crate) fn wheel(name: &str, version: &str) -> Wheel {
    let empty = Wheel {
        name: name.to_owned(),
        version: version.to_owned(),
        tag: PURE_TAG.to_owned(),
        fields: Vec::new(),
        commands: Vec::new(),
        files: Vec::new(),
    };
    let path = format!("{}.py", empty.module());
    let source = format!("version = '{version}'\ndef main():\n    print(version)\n");
    empty.file(&path, source)
}

impl Wheel {
    /// Adds a line to `METADATA`.
    pub(crate) fn field(mut self, name: &str, value: &str) -> Self {
        self.fields.push(format!("{name}: {value}\n"));
        self
    }

    pub(crate) fn requires(self, requirement: &str) -> Self {
        self.field("Requires-Dist", requirement)
    }

    /// Adds an extra, with the one requirement that it brings.
    pub(crate) fn extra(self, extra: &str, requirement: &str) -> Self {
        self.field("Provides-Extra", extra)
            .requires(&format!("{requirement}; extra == '{extra}'"))
    }

    pub(crate) fn tag(mut self, tag: &str) -> Self {
        self.tag = tag.to_owned();
        self
    }

    /// Adds a console script that calls the module's `main`.
    pub(crate) fn script(mut self, command: &str) -> Self {
        self.commands.push(command.to_owned());
        self
    }

    pub(crate) fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let bytes = content.as_ref().to_vec();
        self.files.push((path.to_owned(), bytes));
        self
    }

    /// Adds a file to the `.data` folder. Its path starts with a scheme, such as `scripts/`.
    pub(crate) fn data_file(self, path: &str, content: &str) -> Self {
        let member = format!("{}.data/{path}", self.stem());
        self.file(&member, content)
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}.whl", self.stem(), self.tag)
    }

    pub(crate) fn metadata(&self) -> String {
        let Self { name, version, .. } = self;
        let fields = self.fields.concat();
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}")
    }

    /// The path and content of every file in the archive.
    pub(crate) fn members(&self) -> Vec<(String, Vec<u8>)> {
        let info = format!("{}.dist-info", self.stem());
        let mut members = self.files.clone();
        members.push((format!("{info}/METADATA"), self.metadata().into_bytes()));
        members.push((format!("{info}/WHEEL"), self.layout().into_bytes()));
        if !self.commands.is_empty() {
            let entry_points = self.entry_points().into_bytes();
            members.push((format!("{info}/entry_points.txt"), entry_points));
        }
        let mut record = format!("{info}/RECORD,,\n");
        for (path, _) in &members {
            record.push_str(&format!("{path},,\n"));
        }
        members.push((format!("{info}/RECORD"), record.into_bytes()));
        members
    }

    pub(crate) fn build(&self) -> Vec<u8> {
        deflated_zip_of(&self.members())
    }

    fn module(&self) -> String {
        self.name.replace('-', "_")
    }

    fn stem(&self) -> String {
        format!("{}-{}", self.module(), self.version)
    }

    /// The content of the file `WHEEL`.
    fn layout(&self) -> String {
        let tag = &self.tag;
        let is_pure = tag == PURE_TAG;
        format!("Wheel-Version: 1.0\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n")
    }

    fn entry_points(&self) -> String {
        let mut text = "[console_scripts]\n".to_owned();
        for command in &self.commands {
            text.push_str(&format!("{command} = {}:main\n", self.module()));
        }
        text
    }
}
