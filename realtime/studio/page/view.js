import { connectStream } from "./stream.js";

connectStream(document.querySelector("canvas"));
