use cruller::{Bundler, Result, Source};

fn main() -> Result<()> {
    Bundler::new(Source::from_file("src/particles.cl")?).generate("particles")
}
