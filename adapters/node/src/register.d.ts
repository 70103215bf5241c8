/** Loading this module before the application has the effect of `install()`. */
export {};
