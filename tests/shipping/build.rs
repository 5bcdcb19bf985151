use cruller::{Bundler, Result, Source, Target};

fn main() -> Result<()> {
    Bundler::new(Source::from_file("src/corners.cl")?).targets([Target::X86V1]).generate("corners")
}
