//! Aligned text.

/// Lays out rows in columns. A heading that starts with `>` aligns its column to the right.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let titles = Some(titles).filter(|titles| titles.iter().any(|title| !title.is_empty()));
    let rows = titles.into_iter().chain(rows).map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<[String; N]> = rows.collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        // One very long cell should not push all the others' neighbours off the screen.
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(72)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(headings).zip(widths).map(|((cell, heading), width)| {
            if heading.starts_with('>') {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Text from a model or a plugin, on one line and with nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
