// Streamlit's uploader redraws its whole list for every file, which takes minutes for a study of
// thousands. Many files are therefore handed to it as one uncompressed zip.
const MOST_LOOSE_FILES = 40;
const UPLOADER = "[data-testid=stFileUploader]";

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

function crc32(bytes) {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = CRC_TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc;
}

const u16 = (...values) => Uint16Array.from(values);
const u32 = (...values) => Uint32Array.from(values);

// The limits on an upload keep it below the sizes that would need ZIP64.
async function zip(named, progress) {
  const body = [];
  const index = [];
  let offset = 0;
  for (const [path, file] of named) {
    const name = new TextEncoder().encode(path);
    const crc = crc32(new Uint8Array(await file.arrayBuffer()));
    // Version 2.0, a UTF-8 name, no compression, and 1980-01-01 for a date.
    const shared = [u16(20, 0x800, 0, 0, 0x21), u32(crc, file.size, file.size), u16(name.length, 0)];
    body.push(u32(0x04034b50), ...shared, name, file);
    index.push([u32(0x02014b50), u16(20), ...shared, u16(0, 0, 0), u32(0, offset), name]);
    offset += 30 + name.length + file.size;
    progress(index.length);
  }
  const directory = new Blob(index.flat());
  const end = [u32(0x06054b50), u16(0, 0, named.length, named.length), u32(directory.size, offset), u16(0)];
  return new File([...body, directory, ...end], "upload.zip", { type: "application/zip" });
}

async function* filesUnder(entry) {
  if (entry.isFile) {
    yield [entry.fullPath.slice(1), await new Promise((...outcomes) => entry.file(...outcomes))];
    return;
  }
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise((...outcomes) => reader.readEntries(...outcomes))).length; ) {
    for (const child of batch) yield* filesUnder(child);
  }
}

export default function ({ data, parentElement }) {
  const status = parentElement.querySelector("div");

  async function pack(event, sources) {
    event.preventDefault();
    event.stopPropagation();
    const input = event.target.closest(UPLOADER).querySelector("input");
    try {
      const named = [];
      let bytes = 0;
      for (const source of sources) {
        for await (const [path, file] of source) {
          if (named.push([path, file]) > data.files || (bytes += file.size) > data.bytes) {
            status.textContent = data.refusal;
            return;
          }
        }
      }
      const chosen = new DataTransfer();
      chosen.items.add(await zip(named, (done) => (status.textContent = `Packing file ${done} of ${named.length}`)));
      status.textContent = "";
      input.files = chosen.files;
      input.dispatchEvent(new Event("change", { bubbles: true }));
    } catch (error) {
      status.textContent = `The browser could not read every file, so none was sent. ${error.message}`;
    }
  }

  function onChange(event) {
    const files = [...(event.target.files ?? [])];
    if (event.target.closest(UPLOADER) && files.length > MOST_LOOSE_FILES) {
      pack(event, [files.map((file) => [file.webkitRelativePath || file.name, file])]);
    }
  }

  function onDrop(event) {
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const many = entries.length > MOST_LOOSE_FILES || entries.some((entry) => entry.isDirectory);
    if (event.target.closest(UPLOADER) && many) {
      pack(event, entries.map(filesUnder));
      event.target.dispatchEvent(new DragEvent("dragleave", { bubbles: true }));
    }
  }

  const listening = new AbortController();
  document.addEventListener("change", onChange, { capture: true, signal: listening.signal });
  document.addEventListener("drop", onDrop, { capture: true, signal: listening.signal });
  return () => listening.abort();
}
