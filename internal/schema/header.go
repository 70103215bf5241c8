package schema

// The header words that belong to the metrics, as numbers for shm's SharedWord.
const (
	// WordLimits rises whenever a limit's record may have been inserted.
	WordLimits = 0
	// WordStart orders workers' starts; see the package writer.
	WordStart = 1
	// WordRun names the last run of a server that knows its own, such as one master of nginx.
	WordRun = 2
)
