// Ids, metadata and reasons are other people's text, so the page is built from nodes and never from markup.
// A view is built anew at each refresh, and patch changes only what differs, so that selection and focus stay.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Child | Child[])[]} children
 */
export function html(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/**
 * Gives each child a name by which its successor finds it: its key, or its place among those of its kind.
 * @param {Node} parent
 */
function named(parent) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const kind = `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? node.classList[0] ?? "") : ""}`;
    const place = counts.get(kind) ?? 0;
    counts.set(kind, place + 1);
    return [`${place} ${kind}`, node];
  }));
}

/**
 * Makes the children of shown equal to those of wanted.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function patch(shown, wanted) {
  const spare = named(shown);
  const children = [...named(wanted)].map(([name, node]) => {
    const kept = spare.get(name);
    spare.delete(name);
    if (kept) update(kept, node);
    return kept ?? node;
  });
  for (const node of spare.values()) node.remove();

  // To move a node would end a selection or the focus in it, so its siblings move around it.
  const selection = getSelection(), inUse = selection && !selection.isCollapsed ? selection.anchorNode : document.activeElement;
  let next = shown.firstChild;
  for (const node of children) {
    if (node === next || (node.parentNode === shown && node.contains(inUse))) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function update(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown instanceof Element && wanted instanceof Element) {
    for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    patch(shown, wanted);
  } else {
    shown.nodeValue = wanted.nodeValue;
  }
}
