// The server's settings. Every URL is relative, so that it includes the token in the page's path.

export const config = await (await fetch("config")).json();
