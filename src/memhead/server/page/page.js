// This file is served beside the page, and the other modules of its folder under page/.
import "./page/main.js";
