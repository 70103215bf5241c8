package schema

// The header words that belong to the metrics, as numbers for shm's SharedWord.
const (
	// WordLimits rises whenever a limit's record may have been inserted.
	WordLimits = 0
	// WordRun stands in for the run record of a program that has none. Workers only read it.
	WordRun = 2
)
