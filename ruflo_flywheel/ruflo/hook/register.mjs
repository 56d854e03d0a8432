// Loads the hook for settings that release 1.0 printed with `exec --print-env`, which name this file.
import './preload.cjs';
