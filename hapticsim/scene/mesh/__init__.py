"""Private. From a mesh file to pieces that collide. Imported only for a scene that names one."""
