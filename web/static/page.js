import start from "./pooled_web.js";
start();
