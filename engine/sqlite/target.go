package sqlite

type targetCache struct{}
