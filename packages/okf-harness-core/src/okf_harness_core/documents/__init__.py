"""One parse of a page: frontmatter, CommonMark and what the format makes of them."""
