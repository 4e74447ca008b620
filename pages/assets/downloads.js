// Links to files that arrive over the page's own connection, so that no server route holds them.
export default function ({ data, parentElement }) {
  const links = data.map(({ label, name, base64 }) => {
    const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    const link = Object.assign(document.createElement("a"), { textContent: label, download: name, href });
    link.style.cssText = "display: inline-block; margin-right: 1.5rem; color: var(--st-link-color)";
    return link;
  });
  parentElement.querySelector("div").replaceChildren(...links);
  return () => links.forEach((link) => URL.revokeObjectURL(link.href));
}
