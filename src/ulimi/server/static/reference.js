// Writes this server's address into the examples. Only the browser knows it, where a proxy stands in between.
const address = new URL(".", location.href).href.replace(/\/$/, "");
for (const element of document.querySelectorAll(".address")) element.textContent = address;
