package storage

func adviseHugePages([]byte) {}
