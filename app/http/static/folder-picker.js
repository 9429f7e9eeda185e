// Lets a field for an archive take a folder. The tar only refers to the files, so none is read here.
(() => {
  const BLOCK = 512;
  const bytes = (text) => new TextEncoder().encode(text);
  const padding = (size) => new Uint8Array(-size & (BLOCK - 1));

  function header(type, size) {
    const block = new Uint8Array(BLOCK);
    const fields = { 0: "file", 100: "0000644", 124: size.toString(8).padStart(11, "0"), 148: " ".repeat(8), 156: type, 257: "ustar  " };
    for (const [offset, text] of Object.entries(fields)) block.set(bytes(text), offset);
    block.set(bytes(`${block.reduce((sum, byte) => sum + byte, 0).toString(8).padStart(6, "0")}\0`), 148);
    return block;
  }

  // GNU tar's record for a long name takes every name.
  function member(file) {
    const name = bytes(`${file.webkitRelativePath}\0`);
    return [header("L", name.length), name, padding(name.length), header("0", file.size), file, padding(file.size)];
  }

  function tarOf(files) {
    files.sort((a, b) => (a.webkitRelativePath < b.webkitRelativePath ? -1 : 1));
    const name = `${files[0].webkitRelativePath.split("/")[0]}.tar`;
    const lastModified = files.reduce((latest, file) => Math.max(latest, file.lastModified), 0);
    return new File([...files.flatMap(member), new Uint8Array(2 * BLOCK)], name, { lastModified });
  }

  for (const part of document.querySelectorAll("[data-folder-for]")) {
    const [folder, archive] = [part.querySelector("input"), document.getElementById(part.dataset.folderFor)];
    folder.addEventListener("change", () => {
      const chosen = new DataTransfer();
      if (folder.files.length) chosen.items.add(tarOf([...folder.files]));
      archive.files = chosen.files;
    });
    archive.addEventListener("change", () => (folder.value = ""));
    part.hidden = false;
  }
})();
